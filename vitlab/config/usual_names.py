"""Keys that people know from Lightning and its templates, and what to write here instead."""

_EPOCHS = "set recipe.epochs, which the rate's schedule follows, or for a search search.evaluations"
_BATCH = "set recipe.batch_size for training, evaluate.batch_size or proxy.batch_size"
_SMALL_RUN = "for a short trial set recipe.epochs and recipe.steps_per_epoch, or benchmark.limit"
_WHOLE_SPLIT = "a figure covers its whole split; choose the images with dataset.root or dataset.val_fraction"
_EVERY_EPOCH = "validation follows every epoch; recipe.steps_per_epoch sets an epoch's length"
_CHECKPOINTS = "every run saves its checkpoints in hydra.run.dir; add others with callbacks=NAME"

# The arguments of Lightning's Trainer that vitlab sets itself.
DERIVED_ARGUMENTS = {
    "max_epochs": _EPOCHS,
    "max_steps": "set recipe.epochs and recipe.steps_per_epoch, which the rate's schedule follows",
    "limit_train_batches": "set recipe.steps_per_epoch",
    "accumulate_grad_batches": "passes of recipe.device_batch_size add up to recipe.batch_size; set those",
    "fast_dev_run": _SMALL_RUN,
    "overfit_batches": _SMALL_RUN,
    "limit_val_batches": _WHOLE_SPLIT,
    "limit_test_batches": _WHOLE_SPLIT,
    "limit_predict_batches": "every candidate needs its score; set benchmark.limit for fewer candidates",
    "val_check_interval": _EVERY_EPOCH,
    "check_val_every_n_epoch": _EVERY_EPOCH,
    "num_nodes": "start the job with torchrun --nnodes",
    "use_distributed_sampler": "vitlab shares the data among the processes of trainer.devices itself",
    "inference_mode": "each task turns gradients on where it needs them; leave it out",
    "plugins": "vitlab sets them from trainer.precision, trainer.devices and torchrun",
    "logger": "choose one with logger=NAME",
    "callbacks": "choose them with callbacks=NAME",
    "default_root_dir": "set hydra.run.dir",
    "enable_checkpointing": _CHECKPOINTS,
    "model_registry": _CHECKPOINTS,
    "barebones": "a run needs its checkpoints; logger=none and trainer.enable_progress_bar=false do the rest",
}
# By a key's last part: `data.batch_size` and `datamodule.batch_size` mean the same.
_BY_LAST_PART = {
    "ckpt_path": "checkpoint=FILE starts from weights, and the same hydra.run.dir continues a stopped run",
    "max_epochs": _EPOCHS,
    "epochs": _EPOCHS,
    "batch_size": _BATCH,
    "lr": "set recipe.lr",
    "learning_rate": "set recipe.lr",
    "weight_decay": "set recipe.weight_decay",
    "num_workers": "set trainer.workers",
    "gpus": "set trainer.devices",
    "data_dir": "set dataset.root",
    "model_name": "set backbone.name",
    "seed_everything": "set seed",
}


def what_to_write_instead(key: str) -> str | None:
    """Return advice on a key that vitlab does not have, if it is a well-known one."""
    section, _, name = key.rpartition(".")
    if section == "trainer" and name in DERIVED_ARGUMENTS:
        return DERIVED_ARGUMENTS[name]
    return _BY_LAST_PART.get(name)
