defaults:
  - task: proxy
  - supernet: auto
  - proxy: entropy
  - benchmark: none
  - leaderboard: instant
  - predict: default
  - search: evolution
  - dataset: gaussian
  - recipe: none
  - optimizer: adamw
  - scheduler: cosine
  - backbone: none
  - calibration: all
  - diagnose: default
  - evaluate: default
  - classify: default
  - export: default
  - tailor: default
  - trainer: default
  - logger: wandb
  - callbacks: none
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none
  - _self_

seed: 0
arch: null  # a file with one architecture or several, or one canonical line
default_arch: null  # an experiment's network, where no key names one
checkpoint: null  # a file of weights, or a model's folder

hydra:
  output_subdir: null  # the run folder has the resolved config.yaml
  callbacks:
    new_folders:
      _target_: vitlab.runtime.empty_folders.NoteNewFolders  # so that bad input leaves none behind
    submission_check:
      _target_: vitlab.runtime.submission_check.CheckBeforeSubmitting  # so that a bad config reaches no queue
  job:
    name: vitlab
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  sweep:
    dir: multirun/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
    subdir: ${hydra.job.num}
  help:
    app_name: vitlab
    template: |-
      Usage: python -m vitlab [-m] +experiment=NAME [group=option ...] [key=value ...]

      Without arguments, vitlab lists the experiments. -m sweeps over comma-separated values.
      --cfg job prints an experiment's config, and --hydra-help Hydra's own flags.
      --dashboard ENTITY/PROJECT saves a ready layout in a W&B project.

      Groups and their options:

      $APP_CONFIG_GROUPS
      Keys and their values:

      $CONFIG
