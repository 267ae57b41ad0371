"""The report of a training run."""

from collections.abc import Sequence
from pathlib import Path

from vitlab.data.held_out import Splits
from vitlab.models.classifier import Classifier
from vitlab.models.counting import parameter_count
from vitlab.reports.accuracy import FITTED_ON_THE_SAME, accuracy_report
from vitlab.reports.accuracy_figures import training_figure
from vitlab.reports.classification import how_to_classify
from vitlab.reports.report import Picture, Report
from vitlab.reports.tables import Table
from vitlab.training.classifier import Epoch
from vitlab.training.evaluation import Accuracy
from vitlab.training.recipe import Recipe

SHOWN_EPOCHS = 10


def training_report(
    classifier: Classifier,
    history: Sequence[Epoch],
    kept: Epoch,
    accuracy: Accuracy | None,
    splits: Splits,
    recipe: Recipe,
    model_path: Path,
) -> Report:
    """Return the report of a training run.

    `accuracy` is that of the epoch `kept`, on the split that `splits` reports.
    """
    spec, split = classifier.spec, splits.reported
    shown = history[:: -max(1, len(history) // SHOWN_EPOCHS)][::-1]
    formats = {"lr": "{:.2e}".format, "val_top1": "{:.2f}".format, "val_top5": "{:.2f}".format}
    unmeasured = "There are no test or validation images, so no accuracy was measured."
    measured = Report("", {"n": 0, "top1": None}, conclusions=[unmeasured])
    if accuracy:
        whose = ", for the largest member of the space" if spec.is_supernet else ""
        measured = accuracy_report(
            accuracy, splits.train.classes, getattr(splits, split).in_words(split) + whose, spec.temperature
        )
    caveats, weights = list(splits.left_out.values()), "The last epoch's weights"
    if recipe.keep == "best" and splits.val and len(history) > 1:
        weights = f"The weights of epoch {kept.epoch} of {len(history)}, the best on validation images"
        if split == "val":
            caveats.append(
                "These images also chose the epoch, so the figure leans high; a test split would not."
            )
    if split == "val" and spec.temperature != 1:
        caveats.append(FITTED_ON_THE_SAME)
    return Report(
        f"Training {spec.title}",
        {
            **measured.metrics,
            "left_out": splits.left_out_of("test" if "test" in splits.found else "val"),
            "epoch": kept.epoch,
            "val_top1": kept.val_top1,
            "loss": kept.loss,
            "lr": recipe.peak_lr,
            "params": parameter_count(classifier.network),
            "training_seconds": sum(row.seconds for row in history),
        },
        tables=[Table("Epochs", Epoch._fields, shown, formats)],
        conclusions=[
            *measured.conclusions,
            *caveats,
            f"{weights}: {model_path}",
            how_to_classify(model_path),
        ],
        csv_files={"history": Table("", Epoch._fields, history), **measured.csv_files},
        pictures={"curves": _curves(history), **measured.pictures},
        details={
            "model": spec.title,
            "split": split if accuracy else None,
            "synthetic": splits.train.synthetic,
            "classes": list(splits.train.classes),
            "images": {name: len(getattr(splits, name) or ()) for name in ("train", "val", "test")},
        },
    )


def _curves(history: Sequence[Epoch]) -> Picture:
    validated = [row.val_top1 for row in history if row.val_top1 is not None]
    return training_figure([row.epoch for row in history], [row.loss for row in history], validated)
