"""Scatter plots of architectures."""

from collections.abc import Sequence
from functools import partial

from vitlab.reports.report import Picture, Series


def scatter_panels(xs: Sequence[Series], y: Series, titles: Sequence[str], caption: str) -> Picture:
    """Draw one panel for each of `xs` against `y`. The first point, the top pick, is marked."""
    return Picture(partial(_draw, xs, y, titles), caption)


def _draw(xs: Sequence[Series], y: Series, titles: Sequence[str]) -> bytes:
    # A ranking needs matplotlib for nothing else, and it is slow to import.
    from vitlab.reports.figures import BLUE, ORANGE, as_png, label_axes, panels

    figure, axes = panels(len(xs))
    for panel, x, title in zip(axes, xs, titles, strict=True):
        panel.plot(x.values, y.values, ".", color=BLUE, alpha=0.45, markeredgewidth=0, markersize=7)
        panel.plot(x.values[:1], y.values[:1], "*", color=ORANGE, markersize=13, label="highest score")
        panel.set_title(title)
        label_axes(panel, x.label, y.label)
    axes[0].legend(loc="lower right")
    return as_png(figure)
