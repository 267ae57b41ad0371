"""The figures of searches."""

import numpy as np

from vitlab.reports.figures import BLUE, ORANGE, as_picture, label_axes, panels, whole_ticks
from vitlab.reports.report import Picture, Series

FEW_CANDIDATES = 100  # these do not overlap, so they need not be faint


def history_figure(scores: Series, exact: float | None) -> Picture:
    figure, (panel,) = panels(1)
    evaluations = np.arange(1, len(scores.values) + 1)
    dot, alpha = ("o", 0.9) if len(evaluations) <= FEW_CANDIDATES else (".", 0.4)
    panel.plot(evaluations, scores.values, dot, color=BLUE, alpha=alpha, markeredgewidth=0, label="candidate")
    panel.step(
        evaluations, np.fmax.accumulate(scores.values), where="post", color=ORANGE, label="best so far"
    )
    if exact is not None:
        panel.axhline(exact, color="black", linestyle=":", linewidth=1, label="the closed form's optimum")
    label_axes(panel, "evaluations", scores.label)
    whole_ticks(panel)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return as_picture(figure, "Every candidate's score, in the order of evaluation.")


def front_figure(costs: Series, scores: Series, front: list[tuple[float, float]]) -> Picture:
    figure, (panel,) = panels(1)
    panel.plot(costs.values, scores.values, ".", color=BLUE, alpha=0.3, markeredgewidth=0, label="candidate")
    panel.step(*zip(*front, strict=True), "o-", where="post", color=ORANGE, markersize=3, label="front")
    label_axes(panel, costs.label, scores.label)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return as_picture(figure, "The best score found at each cost.")
