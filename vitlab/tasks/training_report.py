"""What a training run tells its user, as it goes and at the end."""

import logging
import sys
from collections.abc import Sequence
from pathlib import Path

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from matplotlib.ticker import MaxNLocator
from tqdm import tqdm

from vitlab.models.classifier import Classifier
from vitlab.models.counting import parameter_count
from vitlab.reports.figures import BLUE, ORANGE, as_picture, label_axes, panels
from vitlab.reports.report import Picture, Report
from vitlab.reports.tables import Table
from vitlab.tasks.split_choice import Splits
from vitlab.training.classifier import ClassifierModule, Epoch
from vitlab.training.evaluation import Accuracy
from vitlab.training.recipe import Recipe

SHOWN_EPOCHS = 10
log = logging.getLogger(__name__)


class EpochLines(Checkpoint):
    """One line for each epoch. As a `Checkpoint` it runs after the module has completed its history."""

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        assert isinstance(module, ClassifierModule)
        row = module.history[-1]
        validation = "" if row.val_top1 is None else f", validation top-1 {row.val_top1:.2f}%"
        with tqdm.external_write_mode(sys.stdout):
            log.info("Epoch %s of %s: loss %.4f%s", row.epoch, module.recipe.epochs, row.loss, validation)


def training_report(
    classifier: Classifier,
    history: Sequence[Epoch],
    accuracy: Accuracy | None,
    splits: Splits,
    recipe: Recipe,
    model_path: Path,
) -> Report:
    spec, split = classifier.spec, "test" if splits.test else "val"
    shown = history[:: -max(1, len(history) // SHOWN_EPOCHS)][::-1]
    formats = {"lr": "{:.2e}".format, "val_top1": "{:.2f}".format, "val_top5": "{:.2f}".format}
    metrics = {
        "n": accuracy.n if accuracy else 0,
        "top1": accuracy.top1 if accuracy else None,
        **({"top5": accuracy.top5} if accuracy and accuracy.top5 is not None else {}),
        "val_top1": history[-1].val_top1,
        "loss": history[-1].loss,
        "lr": recipe.peak_lr,
        "params": parameter_count(classifier.network),
        "training_seconds": sum(row.seconds for row in history),
    }
    return Report(
        f"Training {spec.title}",
        metrics,
        tables=[Table("Epochs", Epoch._fields, shown, formats)],
        conclusions=[
            _verdict(accuracy, classifier, splits, split),
            f"The last epoch's weights: {model_path}",
        ],
        csv_files={"history": Table("", Epoch._fields, history)},
        pictures={"curves": _curves(history)},
        details={
            "model": spec.title,
            "split": split if accuracy else None,
            "synthetic": splits.train.synthetic,
        },
    )


def _verdict(accuracy: Accuracy | None, classifier: Classifier, splits: Splits, split: str) -> str:
    if accuracy is None:
        return "There are no test or validation images, so no accuracy was measured."
    top5 = "" if accuracy.top5 is None else f" and top-5 {accuracy.top5:.2f}%"
    whose = ", for the largest member of the space" if classifier.spec.is_supernet else ""
    return f"Top-1 {accuracy.top1:.2f}%{top5} on {getattr(splits, split).in_words(split)}{whose}."


def _curves(history: Sequence[Epoch]) -> Picture:
    curves = {"training loss": [row.loss for row in history]}
    if validated := [row.val_top1 for row in history if row.val_top1 is not None]:
        curves["validation top-1 (%)"] = validated
    figure, axes = panels(len(curves))
    for panel, (label, values), colour in zip(axes, curves.items(), (BLUE, ORANGE), strict=False):
        panel.plot([row.epoch for row in history], values, ".-", color=colour)
        label_axes(panel, "epoch", label)
        panel.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    return as_picture(figure, "The course of training. The loss is that on augmented images.")
