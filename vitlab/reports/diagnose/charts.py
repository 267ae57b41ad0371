"""The bar and line charts of a diagnosis."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from vitlab.reports.figures import BLUE, ORANGE, as_picture, label_axes, label_classes, panels, whole_ticks
from vitlab.reports.report import Picture

_COLOURS = (BLUE, ORANGE, "#2f855a", "#805ad5")
_MARKERS = (("o", 8), ("s", 4), ("D", 3.5), ("^", 4))  # the first stays visible under the others


class Curve(NamedTuple):
    label: str
    x: Sequence[float]
    y: Sequence[float | None]
    band: tuple[Sequence[float], Sequence[float]] | None = None
    control: Sequence[float] | None = None  # dotted, in the same colour


def class_bars(
    names: Sequence[str],
    series: Mapping[str, Sequence[float]],
    axis: str,
    caption: str,
    changes: Sequence[float] | None = None,
) -> Picture:
    """Draw percentages side by side for each class.

    `changes`, which are of all classes, get a second panel.
    """
    figure, axes = panels(2 if changes else 1)
    figure.set_figwidth(9.6)
    panel, width = axes[0], 0.8 / len(series)
    for place, (label, values) in enumerate(series.items()):
        centres = np.arange(len(names)) + (place + 0.5) * width - 0.4
        panel.bar(centres, values, width, color=_COLOURS[place], label=label)
    panel.set_ylim(0, 100)
    panel.set_ylabel(axis)
    label_classes(panel, names, range(len(names)))
    panel.grid(visible=False, axis="x")
    if changes:
        ranked = sorted(changes, reverse=True)
        axes[1].bar(range(1, len(ranked) + 1), ranked, 0.8 if len(ranked) <= 50 else 1, color="#718096")
        axes[1].axhline(0, color="black", linewidth=0.8)
        whole_ticks(axes[1])
        label_axes(axes[1], "all classes, the largest gain first", "after minus before (points)")
    if len(series) > 1:
        figure.legend(loc="outside upper center", ncols=len(series), frameon=False)
    return as_picture(figure, caption)


def curve_panels(
    curves: Mapping[str, Sequence[Curve]], x: str, y: str, caption: str, level: float | None = None
) -> Picture:
    """Draw one panel of curves for each title, all on one scale and with the same labels."""
    figure, axes = panels(len(curves))
    for panel, (title, lines) in zip(axes, curves.items(), strict=True):
        for curve, colour, (marker, size) in zip(lines, _COLOURS, _MARKERS, strict=False):
            values = np.array(curve.y, dtype=float)
            panel.plot(curve.x, values, marker=marker, markersize=size, color=colour, label=curve.label)
            if curve.band:
                panel.fill_between(curve.x, *curve.band, color=colour, alpha=0.2, linewidth=0)
            if curve.control:
                panel.plot(curve.x, curve.control, ":", color=colour)
        if level is not None:
            panel.axhline(level, color="black", linewidth=0.8)
        if len(axes) > 1:
            panel.set_title(title)
            if panel is not axes[0]:
                panel.sharey(axes[0])
        label_axes(panel, x, y)
        whole_ticks(panel, 12)
    axes[0].autoscale(axis="y")
    handles, labels = axes[0].get_legend_handles_labels()
    if len(labels) > 1:
        figure.legend(handles, labels, loc="outside upper center", ncols=2, frameon=False)
    return as_picture(figure, caption)
