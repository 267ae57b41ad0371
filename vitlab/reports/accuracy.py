"""The part of a report that every accuracy has: its figures, how they stand to chance, and the confusions."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from vitlab.reports.accuracy_figures import confusion_figure
from vitlab.reports.report import Report
from vitlab.reports.tables import Table
from vitlab.training.evaluation import Accuracy
from vitlab.training.statistics import Statistics, confusions, statistics_of

NOT_FINITE = "(not finite)"
FITTED_ON_THE_SAME = "The temperature was fitted on these images, so the calibration error leans low."
MOST_DRAWN_CLASSES = 200


def accuracy_report(
    accuracy: Accuracy, classes: Sequence[str], where: str, temperature: float = 1.0
) -> Report:
    """Return the figures and confusions. `where` names the images, as in `600 test images`.

    `temperature` is the model's, with which `accuracy` was measured.
    """
    found, pairs = statistics_of(accuracy), confusions(accuracy)
    metrics: dict[str, float] = {"n": accuracy.n, "top1": accuracy.top1}
    figures = f"Top-1 {accuracy.top1:.2f}%"
    if accuracy.top5 is not None:
        metrics["top5"] = accuracy.top5
        figures += f", top-5 {accuracy.top5:.2f}%"
    lines = [f"{figures} on {where}.", *against_chance(accuracy, found, classes)]
    if accuracy.ece is not None and accuracy.ece_unscaled is not None:
        metrics |= {"ece": accuracy.ece, "ece_unscaled": accuracy.ece_unscaled, "temperature": temperature}
        scaling = f"at temperature {temperature:.3g}, and {accuracy.ece_unscaled:.1f} without it"
        lines.append(
            f"Expected calibration error {accuracy.ece:.1f} points "
            f"{'without a temperature' if temperature == 1 else scaling}."
        )
    names = [*classes, NOT_FINITE]  # a prediction of -1 is the last
    rows = [(names[label], names[answer], count) for (label, answer), count in sorted(pairs.items())]
    return Report(
        "",
        metrics | found._asdict(),
        conclusions=lines,
        csv_files={"confusion": Table("Confusions", ("class", "predicted", "n"), rows)},
        pictures={"confusion": confusion_figure(*_matrix(pairs, names), where)},
    )


def against_chance(accuracy: Accuracy, found: Statistics, classes: Sequence[str]) -> list[str]:
    """Return the interval and the balanced figures, with a verdict unless they are clearly above chance."""
    sizes = Counter(accuracy.labels.tolist())
    answer = f"always answering {classes[sizes.most_common(1)[0][0]]}"
    lines = [
        f"95% interval {found.top1_low:.1f}% to {found.top1_high:.1f}%; balanced accuracy "
        f"{found.balanced_accuracy:.2f}%, macro F1 {found.macro_f1:.2f}%; "
        f"{answer} gives {found.majority_share:.2f}%."
    ]
    if len(sizes) == 1:
        return [*lines, "All the images are of one class, so this is only its recall."]
    if accuracy.top1 <= found.majority_share:
        return [*lines, f"This model does no better than the majority class ({answer})."]
    if found.top1_low <= found.majority_share:
        return [*lines, f"This model is not clearly better than the majority class ({answer})."]
    return lines


def _matrix(pairs: Counter[tuple[int, int]], names: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    """Return counts [label, prediction] and their class names. Of very many classes, the most confused."""
    errors: Counter[int] = Counter()
    for (label, answer), count in pairs.items():
        errors.update(dict.fromkeys((label, answer), 0 if label == answer else count))
    shown = sorted(index for index, _ in errors.most_common(MOST_DRAWN_CLASSES))
    counts = np.array([[pairs[label, answer] for answer in shown] for label in shown])
    return counts, [names[index] for index in shown]
