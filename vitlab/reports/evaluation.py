"""The report of an evaluation."""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import NamedTuple

from vitlab.data.held_out import Evaluated
from vitlab.data.source import Source
from vitlab.models.classifier import Classifier
from vitlab.models.counting import parameter_count
from vitlab.models.model_spec import shape_in_words
from vitlab.reports.accuracy import accuracy_report
from vitlab.reports.accuracy_figures import classes_figure
from vitlab.reports.report import Report
from vitlab.reports.tables import Table
from vitlab.training.evaluation import Accuracy
from vitlab.training.statistics import confusions

SHOWN_CLASSES = 5


class ClassResult(NamedTuple):
    name: str
    label: int
    n: int
    top1: float
    mistaken_for: str | None  # the most frequent wrong prediction


def evaluation_report(
    accuracy: Accuracy, classifier: Classifier, evaluated: Evaluated, source: Source
) -> Report:
    spec, (split, images, left_out) = classifier.spec, evaluated
    classes, described = _per_class(accuracy, images.classes), images.in_words(split)
    where = f"{described} of {source.root or source.name}{source.corruption_in_words}"
    untrained = "" if spec.trained else ", with untrained weights"
    shared = accuracy_report(accuracy, images.classes, described, spec.temperature)
    headline = shared.conclusions[0].replace(
        described, f"{where}, at {shape_in_words(spec.preprocessing.input_shape)}{untrained}"
    )
    may_be_validation = split in ("val", "all") and spec.temperature != 1
    caveats = (
        ["If the temperature was fitted on these images, that error leans low."] if may_be_validation else []
    )
    columns = ["class", *ClassResult._fields[1:]]
    ranked = sorted(classes, key=lambda result: result.top1)
    best_first = [(result.name, result.top1) for result in reversed(ranked)]
    return replace(
        shared,
        title=f"Accuracy of {spec.title}",
        metrics={**shared.metrics, "left_out": left_out, "params": parameter_count(classifier.network)},
        tables=[Table("Weakest classes", columns, ranked[:SHOWN_CLASSES], {"top1": "{:.1f}".format})],
        conclusions=[headline, *shared.conclusions[1:], *caveats],
        csv_files={"per_class": Table("Accuracy per class", columns, classes), **shared.csv_files},
        pictures={"per_class": classes_figure(best_first, accuracy.top1, described), **shared.pictures},
        details={
            "model": spec.title,
            "trained": spec.trained,
            "split": split,
            "synthetic": images.synthetic,
            "preprocessing": spec.to_primitives()["preprocessing"],
        },
    )


def _per_class(accuracy: Accuracy, names: tuple[str, ...]) -> list[ClassResult]:
    """Return one result for each class that has images."""
    predicted: dict[int, Counter[int]] = defaultdict(Counter)
    for (label, prediction), count in confusions(accuracy).items():
        predicted[label][prediction] = count
    results = []
    for label, counts in sorted(predicted.items()):
        wrong = (names[other] for other, _ in counts.most_common() if other not in (label, -1))
        top1 = 100 * counts[label] / counts.total()
        results.append(ClassResult(names[label], label, counts.total(), top1, next(wrong, None)))
    return results
