"""How the recommended score is chosen, and how it does on a search space that had no say in it."""

from collections.abc import Iterable

import numpy as np
from scipy.stats import rankdata

from experiments.rankers.forms import FORMS, RECOMMENDED_FORM, Constants, Form
from vitlab.benchmarks.suite import MICRO_TASK, PUBLISHED_TASKS, RankingTask
from vitlab.proxies.closed_form import closed_form
from vitlab.proxies.feature_proxy import FeatureProxy
from vitlab.proxies.recommended import RecommendedScorer
from vitlab.reports.tables import Table
from vitlab.spaces.arrays import BlockArrays
from vitlab.spaces.costs import count_params

TASKS = PUBLISHED_TASKS | {"micro": MICRO_TASK}
# ViT-Bench's AutoFormers are drawn from the Tiny space, so the two files are left out together.
SPACES = np.array([task.benchmark.replace("vitbench_autoformer", "ood_tiny") for task in TASKS.values()])
EVERY_TASK = np.ones(len(TASKS), dtype=bool)
# These had no part in any choice, the form of the score included.
UNSEEN = {
    "tiny_gaussian_noise": RankingTask("ood_tiny", "gaussian_noise"),
    **{
        f"{space}_{data}_undistilled": RankingTask(f"vitbench_{space}", f"{data}_base_acc")
        for space in ("autoformer", "pit")
        for data in ("c100", "flower", "chaoyang")
    },
}


class Rows:
    def __init__(self, task: RankingTask) -> None:
        accuracies = task.accuracies()
        self.archs = list(accuracies)
        self.blocks, self.ranks = BlockArrays(self.archs), rankdata(list(accuracies.values()))
        self.log_sizes = np.log([count_params(arch) for arch in self.archs])

    def spearman(self, scores: Iterable[float]) -> float:
        return float(np.corrcoef(rankdata(list(scores)), self.ranks)[0, 1])

    def shipped_and_rivals(self) -> list[float]:
        entropy = map(closed_form(FeatureProxy()), self.archs)
        return list(map(self.spearman, (RecommendedScorer()(self.archs), self.log_sizes, entropy)))


class Fit:
    """One form's ρ on every task, under each of its constants. `seen` is a mask over the tasks."""

    def __init__(self, form: Form, tasks: Iterable[Rows]) -> None:
        self.form = form
        self._spearman = np.array(
            [[t.spearman(form.scores(own, t.blocks, t.log_sizes)) for own in form.grid] for t in tasks]
        )

    def constants(self, seen: np.ndarray) -> Constants:
        """Return those with the best mean on the `seen` tasks."""
        return self.form.grid[self._spearman[seen].mean(0).argmax()]

    def fitted(self, seen: np.ndarray) -> np.ndarray:
        """Return every task's ρ, under the constants that the `seen` tasks choose."""
        return self._spearman[:, self.form.grid.index(self.constants(seen))]

    def left_out(self, seen: np.ndarray) -> np.ndarray:
        """Return each `seen` task's ρ, under the constants that the other seen spaces choose."""
        return np.array([self.fitted(seen & (SPACES[t] != SPACES))[t] for t in np.flatnonzero(seen)])


def best_fit(fits: Iterable[Fit], seen: np.ndarray) -> Fit:
    return max(fits, key=lambda fit: fit.left_out(seen).mean())


def tables() -> dict[str, Table]:
    tasks = {name: Rows(task) for name, task in TASKS.items()}
    fits = [Fit(form, tasks.values()) for form in FORMS]
    own = fits[FORMS.index(RECOMMENDED_FORM)]
    others = {space: space != SPACES for space in SPACES.tolist()}
    form_too = [best_fit(fits, others[space]).fitted(others[space])[t] for t, space in enumerate(SPACES)]
    seen = [
        [name, float(chosen), float(left_out), *rows.shipped_and_rivals()]
        for (name, rows), chosen, left_out in zip(
            tasks.items(), form_too, own.left_out(EVERY_TASK), strict=True
        )
    ]
    seen.insert(-1, ["mean of the eleven", *np.mean([row[1:] for row in seen[:-1]], axis=0).tolist()])
    forms = [
        [str(fit.form), fit.form.constant_count, float(rhos[:-1].mean()), float(rhos[-1]), float(rhos.mean())]
        for fit in fits
        for rhos in [fit.left_out(EVERY_TASK)]
    ]
    columns = ["as_shipped", "params", "entropy"]
    return {
        "forms": Table(
            "Each form's mean ρ on spaces left out",
            ["form", "constants", "the_eleven", "micro", "all_twelve"],
            sorted(forms, key=lambda row: (row[1], -row[-1])),
        ),
        "constants": Table(
            "Constants",
            ["left_out", *Constants._fields],
            [[space, *own.constants(rest)] for space, rest in (others | {"none": EVERY_TASK}).items()],
        ),
        "left_out": Table("Spearman ρ", ["task", "form_left_out_too", "left_out", *columns], seen),
        "unseen": Table(
            "Spearman ρ on other targets",
            ["task", *columns],
            [[name, *Rows(task).shipped_and_rivals()] for name, task in UNSEEN.items()],
        ),
    }
