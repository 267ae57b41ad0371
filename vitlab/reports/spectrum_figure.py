"""The figure of feature collapse."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from vitlab.reports.figures import BLUE, as_picture, label_axes
from vitlab.reports.report import Picture

Curves = tuple[np.ndarray, np.ndarray, np.ndarray]  # mean, deviation, and the mean for noise


def spectra_figure(curves: Mapping[str, Mapping[str, Curves]]) -> Picture:
    """A row for each feature, and a column for each axis."""
    figure = Figure(figsize=(9.6, 2.8 * len(curves)), dpi=120, layout="constrained")
    grid = figure.subplots(len(curves), 2, squeeze=False)
    for row, (feature, axes) in zip(grid, curves.items(), strict=True):
        for panel, (axis, (mean, deviation, noise)) in zip(row, axes.items(), strict=True):
            index = np.arange(1, len(mean) + 1)
            panel.fill_between(index, mean - deviation, mean + deviation, color=BLUE, alpha=0.25, linewidth=0)
            panel.plot(index, mean, color=BLUE, label="the feature")
            panel.plot(index, noise, "--", color="grey", label="noise of its shape")
            panel.set_title(f"{feature}, {axis} axis")
            panel.spines[["top", "right"]].set_visible(False)
            label_axes(panel, "index", "ln singular value")
    grid[0][0].legend(loc="lower left")
    caption = (
        "Singular values of each feature's covariance: their logarithm's mean and deviation over layers."
    )
    return as_picture(figure, caption)
