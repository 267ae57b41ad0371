"""How the recommended score's constants are chosen, and how it does on a file that had no say in them."""

from collections.abc import Iterable
from dataclasses import astuple, fields
from itertools import product
from statistics import fmean, median

import numpy as np
from scipy.stats import rankdata

from vitlab.benchmarks.suite import MICRO_TASK, PUBLISHED_TASKS, RankingTask
from vitlab.proxies.closed_form import closed_form
from vitlab.proxies.feature_proxy import FeatureProxy
from vitlab.proxies.recommended import Recommended
from vitlab.reports.tables import Table
from vitlab.spaces.arrays import BlockArrays
from vitlab.spaces.costs import count_params

GRID = {
    "channel_power": (0.125, 0.25, 0.5),
    "attention": (0.5, 1, 2),
    "width_power": (0, 0.25, 0.5),
    "lateness": (0, 0.5, 1),
    "saturation": (12, 13, 14, 16, 99),
    "sharpness": (8, 32),
    "even_spread": (0.25, 0.5, 1),
    "spread_power": (1, 2, 4),
}
SETTINGS = [Recommended(**dict(zip(GRID, values, strict=True))) for values in product(*GRID.values())]
BEST_SHARE = 0.05  # the single best of so many would be partly luck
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
        self.benchmark, self.archs = task.benchmark, list(accuracies)
        self.blocks, self.ranks = BlockArrays(self.archs), rankdata(list(accuracies.values()))
        self.log_sizes = np.log([count_params(arch) for arch in self.archs])

    def spearman(self, scores: Iterable[float]) -> float:
        return float(np.corrcoef(rankdata(list(scores)), self.ranks)[0, 1])

    def under(self, setting: Recommended) -> float:
        return self.spearman(setting.scores(setting.capacities(self.blocks), self.log_sizes))

    def rivals(self) -> list[float]:
        return [self.spearman(self.log_sizes), self.spearman(map(closed_form(FeatureProxy()), self.archs))]


def chosen(spearman: np.ndarray) -> Recommended:
    """From [settings, tasks]: each constant's mean among the best settings."""
    best = np.argsort(-spearman.mean(1), kind="stable")[: round(BEST_SHARE * len(SETTINGS))]
    values = {name: [getattr(SETTINGS[index], name) for index in best] for name in GRID}
    means = {name: round(fmean(own), 2) for name, own in values.items()}
    return Recommended(**means | {"saturation": float(median(values["saturation"]))})  # its 99 means never


def tables() -> dict[str, Table]:
    tasks = {name: Rows(task) for name, task in (PUBLISHED_TASKS | {"micro": MICRO_TASK}).items()}
    grid = np.array([[rows.under(setting) for rows in tasks.values()] for setting in SETTINGS])
    files = np.array([rows.benchmark for rows in tasks.values()])
    choices = {file: chosen(grid[:, files != file]) for file in files.tolist()} | {"none": chosen(grid)}
    seen = [
        [name, rows.under(choices[rows.benchmark]), rows.under(Recommended()), *rows.rivals()]
        for name, rows in tasks.items()
    ]
    seen.insert(-1, ["mean of the eleven", *np.mean([row[1:] for row in seen[:-1]], axis=0).tolist()])
    unseen = [
        [name, (rows := Rows(task)).under(Recommended()), *rows.rivals()] for name, task in UNSEEN.items()
    ]
    return {
        "constants": Table(
            "Constants",
            ["left_out", *(field.name for field in fields(Recommended))],
            [[file, *astuple(setting)] for file, setting in choices.items()],
        ),
        "left_out": Table("Spearman ρ", ["task", "left_out", "as_shipped", "params", "entropy"], seen),
        "unseen": Table("Spearman ρ on other targets", ["task", "as_shipped", "params", "entropy"], unseen),
    }
