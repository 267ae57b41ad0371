"""The figures of training, evaluation and calibration."""

from collections.abc import Mapping, Sequence

import numpy as np

from vitlab.reports.figures import (
    BLUE,
    ORANGE,
    as_picture,
    drawable,
    label_axes,
    label_classes,
    panels,
    whole_ticks,
)
from vitlab.reports.report import Picture

MOST_LABELLED_BARS = 20


def training_figure(epochs: Sequence[int], losses: Sequence[float], validated: Sequence[float]) -> Picture:
    """Draw the loss and the accuracy by epoch. `validated` is each epoch's top-1, or empty."""
    curves = {"training loss": losses} | ({"validation top-1 (%)": validated} if validated else {})
    figure, axes = panels(len(curves))
    for panel, (label, values), colour in zip(axes, curves.items(), (BLUE, ORANGE), strict=False):
        panel.plot(epochs, values, ".-", color=colour)
        label_axes(panel, "epoch", label)
        whole_ticks(panel)
    return as_picture(figure, "The course of training. The loss is that on augmented images.")


def classes_figure(ranked: Sequence[tuple[str, float]], overall: float, where: str) -> Picture:
    """Draw each class's top-1. `ranked` has names and top-1, the best first."""
    figure, (panel,) = panels(1)
    places, is_few = range(1, len(ranked) + 1), len(ranked) <= MOST_LABELLED_BARS
    panel.bar(places, [top1 for _, top1 in ranked], width=0.8 if is_few else 1, color=BLUE)
    panel.axhline(overall, color=ORANGE, label=f"all images: {overall:.1f}%")
    panel.set_ylim(0, 100)
    label_axes(panel, "classes, the best first", "top-1 (%)")
    if is_few:
        label_classes(panel, [name for name, _ in ranked], places)
    figure.legend(loc="outside upper center", frameon=False)
    return as_picture(figure, f"Top-1 of each class, on {where}.")


def confusion_figure(counts: np.ndarray, names: Sequence[str], where: str) -> Picture:
    """Draw the counts [label, prediction] of the classes `names`."""
    figure, (panel,) = panels(1)
    figure.set_figheight(5.4)
    shares = 100 * counts / counts.sum(1, keepdims=True).clip(min=1)
    figure.colorbar(panel.imshow(shares, cmap="Blues", vmin=0, vmax=100), label="share of the true class (%)")
    panel.grid(False)
    label_axes(panel, "predicted class", "true class")
    if len(names) <= MOST_LABELLED_BARS:
        label_classes(panel, names, range(len(names)))
        panel.set_yticks(range(len(names)), list(map(drawable, names)), parse_math=False)
        for row, column in np.argwhere(counts):
            colour, size = "white" if shares[row, column] > 60 else "black", min(10, 120 / len(names))
            panel.text(
                column, row, str(counts[row, column]), ha="center", va="center", color=colour, size=size
            )
    else:
        panel.set(xticks=[], yticks=[])
    return as_picture(figure, f"The confusion matrix on {where}.")


def gains_figure(gains: Mapping[str, tuple[float, float, float]], where: str) -> Picture:
    """Draw each arm's gain and the ends of its interval."""
    figure, (panel,) = panels(1)
    figure.set_figheight(1.4 + 0.4 * len(gains))
    for place, (points, low, high) in enumerate(gains.values()):
        panel.plot([low, high], [place, place], color=BLUE)
        panel.plot(points, place, "o", color=BLUE)
    panel.axvline(0, color="black", linewidth=0.8)
    panel.set_yticks(range(len(gains)), list(gains))
    panel.set_ylim(len(gains) - 0.5, -0.5)
    label_axes(panel, "top-1 minus the control's (points)", "")
    return as_picture(figure, f"Each arm against its control, with a paired 95% interval, on {where}.")
