"""What a training run tells its user at the end."""

from collections.abc import Sequence
from pathlib import Path

from vitlab.models.classifier import Classifier
from vitlab.models.counting import parameter_count
from vitlab.reports.accuracy_figures import training_figure
from vitlab.reports.report import Picture, Report
from vitlab.reports.tables import Table
from vitlab.tasks.split_choice import Splits
from vitlab.training.classifier import Epoch
from vitlab.training.evaluation import Accuracy
from vitlab.training.recipe import Recipe

SHOWN_EPOCHS = 10


def training_report(
    classifier: Classifier,
    history: Sequence[Epoch],
    accuracy: Accuracy | None,
    splits: Splits,
    recipe: Recipe,
    model_path: Path,
) -> Report:
    spec, split = classifier.spec, splits.judged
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
    validated = [row.val_top1 for row in history if row.val_top1 is not None]
    return training_figure([row.epoch for row in history], [row.loss for row in history], validated)
