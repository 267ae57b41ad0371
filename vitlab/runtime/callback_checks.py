"""Refuses the callbacks that cannot work in a vitlab run, and monitors of values that it does not log."""

from collections.abc import Collection, Mapping

from lightning import Callback
from lightning.pytorch import callbacks as builtin

from vitlab.errors import VitlabError

TRAINING_VALUES = ("loss", "step_loss", "lr", "seconds")
VALIDATION_VALUES = ("val_top1", "val_top5", "val_loss")
SEARCH_VALUES = tuple(
    f"search/{name}" for name in ("best_score", "mean_score", "best_params", "evaluations", "generation")
)
_SETS_RATE = "sets the learning rate, which the recipe and the scheduler decide"
_SETS_BATCH = "changes the batch, which recipe.batch_size and recipe.device_batch_size decide"
_UNSUPPORTED = {
    builtin.StochasticWeightAveraging: f"{_SETS_RATE}; WeightAveraging and EMAWeightAveraging work",
    builtin.LearningRateFinder: _SETS_RATE,
    builtin.BackboneFinetuning: f"{_SETS_RATE}; recipe.pretrained_lr_scale slows a backbone",
    builtin.BatchSizeFinder: _SETS_BATCH,
    builtin.GradientAccumulationScheduler: _SETS_BATCH,
    builtin.ModelPruning: "renames the network's weights, so model.ckpt would not open",
}


def refuse_unsupported(callbacks: Mapping[str, Callback]) -> None:
    for name, callback in callbacks.items():
        for kind, reason in _UNSUPPORTED.items():
            if isinstance(callback, kind):
                raise VitlabError(f"callbacks.{name}: {kind.__name__} {reason}")


def check_monitors(callbacks: Mapping[str, Callback], logged: Collection[str]) -> None:
    """Refuse a callback that monitors a name outside `logged`."""
    for name, callback in callbacks.items():
        counters = ("epoch", "step") if isinstance(callback, builtin.ModelCheckpoint) else ()
        monitor = getattr(callback, "monitor", None)
        if isinstance(monitor, str) and monitor not in (*logged, *counters):
            raise VitlabError(
                f"callbacks.{name} monitors {monitor}, which this run does not log; "
                f"valid choices: {', '.join(logged)}"
            )


def may_log_more(callbacks: Mapping[str, Callback]) -> bool:
    """Return whether a callback is not Lightning's, and so may log names that are unknown before it runs."""
    return any(type(callback).__module__.partition(".")[0] != "lightning" for callback in callbacks.values())
