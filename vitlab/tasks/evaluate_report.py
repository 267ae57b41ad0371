"""The tables, the figure and the closing line of an evaluation."""

from collections import Counter, defaultdict
from typing import NamedTuple

from vitlab.data.imageset import ImageSet
from vitlab.data.source import Source
from vitlab.models.classifier import Classifier
from vitlab.models.counting import parameter_count
from vitlab.reports.accuracy_figures import classes_figure
from vitlab.reports.report import Report
from vitlab.reports.tables import Table
from vitlab.training.evaluation import Accuracy

SHOWN_CLASSES = 5


class ClassResult(NamedTuple):
    name: str
    label: int
    n: int
    top1: float
    mistaken_for: str | None  # the most frequent wrong prediction


def evaluate_report(
    accuracy: Accuracy, classifier: Classifier, images: ImageSet, split: str, source: Source
) -> Report:
    spec, classes = classifier.spec, _per_class(accuracy, images.classes)
    metrics = {"n": accuracy.n, "top1": accuracy.top1}
    figures = f"Top-1 {accuracy.top1:.2f}%"
    if accuracy.top5 is not None:
        metrics["top5"] = accuracy.top5
        figures += f", top-5 {accuracy.top5:.2f}%"
    metrics["params"] = parameter_count(classifier.network)
    images_in_words = images.in_words(split)
    conclusion = (
        f"{figures} on {images_in_words} of {source.root or source.name}{source.corruption_in_words}, "
        f"at {spec.preprocessing.img_size} px{'' if spec.trained else ', with untrained weights'}."
    )
    columns = ["class", *ClassResult._fields[1:]]
    ranked = sorted(classes, key=lambda result: result.top1)
    best_first = [(result.name, result.top1) for result in reversed(ranked)]
    return Report(
        title=f"Accuracy of {spec.title}",
        metrics=metrics,
        tables=[Table("Weakest classes", columns, ranked[:SHOWN_CLASSES], {"top1": "{:.1f}".format})],
        conclusions=[conclusion],
        csv_files={"per_class": Table("Accuracy per class", columns, classes)},
        pictures={"per_class": classes_figure(best_first, accuracy.top1, images_in_words)},
        details={
            "model": spec.title,
            "trained": spec.trained,
            "split": split,
            "synthetic": images.synthetic,
            "preprocessing": spec.to_primitives()["preprocessing"],
        },
    )


def _per_class(accuracy: Accuracy, names: tuple[str, ...]) -> list[ClassResult]:
    """One result for each class that has images."""
    predicted: dict[int, Counter[int]] = defaultdict(Counter)
    for label, prediction in zip(accuracy.labels.tolist(), accuracy.predictions.tolist(), strict=True):
        predicted[label][prediction] += 1
    results = []
    for label, counts in sorted(predicted.items()):
        wrong = (names[other] for other, _ in counts.most_common() if other not in (label, -1))
        top1 = 100 * counts[label] / counts.total()
        results.append(ClassResult(names[label], label, counts.total(), top1, next(wrong, None)))
    return results
