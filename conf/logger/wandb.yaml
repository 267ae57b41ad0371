name: wandb
project: null  # null: WANDB_PROJECT, else vitlab
entity: null
group: null  # null: the sweep
tags: []
mode: null  # online or offline; null: WANDB_MODE, else online where there is a login
