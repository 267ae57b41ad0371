"""The figures of the leaderboard and of the predictor."""

from collections.abc import Mapping, Sequence

import numpy as np

from vitlab.reports.figures import BLUE, ORANGE, as_picture, label_axes, panels
from vitlab.reports.report import Picture


def interval_figure(
    truth: np.ndarray, mean: np.ndarray, low: np.ndarray, high: np.ndarray, *, target: str
) -> Picture:
    figure, (panel,) = panels(1)
    order, places = np.argsort(-mean), np.arange(1, len(mean) + 1)
    panel.fill_between(places, low[order], high[order], color=ORANGE, alpha=0.2, label="90% interval")
    panel.plot(places, truth[order], ".", color=BLUE, alpha=0.6, markeredgewidth=0, label="measured")
    panel.plot(places, mean[order], color=ORANGE, label="predicted")
    label_axes(panel, "predicted rank", target)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return as_picture(figure, "The rows that the first trial was not given.")


def leaderboard_figure(spearman: Mapping[str, Sequence[float]]) -> Picture:
    """`spearman` has each proxy's ρ on each task, the best proxy first."""
    figure, (panel,) = panels(1)
    figure.set_size_inches(8, 1.4 + 0.32 * len(spearman))
    for place, values in enumerate(spearman.values()):
        panel.plot(values, [place] * len(values), "o", color=BLUE, alpha=0.45, markeredgewidth=0)
        panel.plot(np.mean(values), place, "D", color=ORANGE)
    panel.set_yticks(range(len(spearman)), list(spearman), parse_math=False)
    panel.invert_yaxis()
    panel.axvline(0, color="black", linewidth=0.8)
    label_axes(panel, "Spearman ρ", "")
    figure.legend(
        panel.lines[:2], ["a task", "their mean"], loc="outside upper center", ncols=2, frameon=False
    )
    return as_picture(figure, "Each proxy's rank correlation on the tasks that the mean covers.")
