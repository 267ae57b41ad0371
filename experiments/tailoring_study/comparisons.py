"""The winner against its rivals, and the default space against others."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import product
from statistics import mean
from typing import Any

from experiments.publishing import publish
from experiments.tailoring_study.runs import RESULTS, TASKS, images_of, tailored
from vitlab.reports.tables import Table

BUDGETS, SEEDS = ("0.15G", "0.5G"), (0, 1, 2)
RIVALS = ("timm", "hand_pick", "cnn")
SPACES = {
    "default": [],
    "no merging": ["supernet.merge=[0]"],
    "merging in every block": ["supernet.merge_from=[0]"],
    "all blocks": ["supernet.min_depth=1"],
    "class token only": ["supernet.pooling=[cls]"],
    "mean only": ["supernet.pooling=[mean]"],
    "with widths": ["supernet.heads=[0.67,1]", "supernet.mlp=[0.5,0.75,1]"],
    "with skipped blocks": ["supernet.skips=2"],
    "ViT-T only": ["supernet.backbones=[vit_tiny_patch16_224.augreg_in21k_ft_in1k]"],
}
_TUNED = ["tailor.distill=false", "tailor.epochs=4"]
_UNTUNED = ["tailor.epochs=0", "proxy.images=200", "search.evaluations=32"]
# Each budget's keys, and the spaces that are tried within it.
ABLATED = {
    "0.15G": (["search.max_flops=0.15G", *_TUNED], [name for name in SPACES if name != "ViT-T only"]),
    "3ms": (["search.max_latency_ms=3", *_TUNED], ["default", "no merging"]),
    "0.05G": (["search.max_flops=0.05G", *_TUNED], ["default", "all blocks"]),
    "1.5G": (["search.max_flops=1.5G", *_UNTUNED], ["default", "ViT-T only"]),
}


def rival_run(task: str, budget: str, seed: int) -> dict[str, Any]:
    """The CNN is only reported, so one seed of it is enough."""
    controls = "true" if seed == SEEDS[0] else "[timm,hand_pick]"
    keys = [
        f"search.max_flops={budget}",
        f"seed={seed}",
        f"tailor.controls={controls}",
        "tailor.minutes=null",
    ]
    return tailored(f"rivals-{task}-{budget}-{seed}", images_of(task), keys)


def publish_rivals(runs: Sequence[tuple[str, str, int]]) -> None:
    """Write a row for each run, one for each task and budget, and the leads over all tasks."""
    rows, cells = [], defaultdict(list)
    for task, budget, seed in runs:
        record = rival_run(task, budget, seed)
        metrics = record["metrics"]
        compared = [
            metrics.get(f"{kind}/{name}") for name in RIVALS for kind in ("top1", "gain_low", "gain_high")
        ]
        rows.append((task, budget, seed, record["details"]["entrants"]["winner"], metrics["top1"], *compared))
        cells[task, budget].append(metrics)
    columns = [f"{name}{end}" for name in RIVALS for end in ("", " lead from", " lead to")]
    table = Table("Top-1", ["task", "budget", "seed", "winner", "tailored", *columns], rows)
    publish(RESULTS / "rivals.csv", table, 2)

    keys = "top1", *(f"top1/{name}" for name in RIVALS)
    means = [
        (*cell, len(found), *(mean(each[key] for each in found if key in each) for key in keys))
        for cell, found in cells.items()
    ]
    named = [f"{name}, first seed" if name == "cnn" else name for name in RIVALS]
    table = Table("Mean top-1", ["task", "budget", "seeds", "tailored", *named], means)
    publish(RESULTS / "rivals-means.csv", table, 2)
    publish(RESULTS / "rivals-leads.csv", _leads(cells), 2)


def _leads(cells: Mapping[tuple[str, str], Sequence[Mapping[str, float]]]) -> Table:
    """A run is clearly above or below a rival where its paired interval leaves out zero."""
    rows = []
    for name, budget in product(RIVALS, (*BUDGETS, "both")):
        found = [each for (_, own), runs in cells.items() if budget in (own, "both") for each in runs]
        if found := [each for each in found if f"gain/{name}" in each]:
            above = sum(each[f"gain_low/{name}"] > 0 for each in found)
            below = sum(each[f"gain_high/{name}"] < 0 for each in found)
            rows.append(
                (name, budget, len(found), mean(each[f"gain/{name}"] for each in found), above, below)
            )
    return Table("Leads", ["rival", "budget", "runs", "mean lead", "clearly above", "clearly below"], rows)


def rivals() -> None:
    """The winner against each rival."""
    runs = [(task, budget, seed) for seed, budget, task in product(SEEDS, BUDGETS, TASKS)]
    for done in range(len(runs)):
        publish_rivals(runs[: done + 1])


def axis_run(budget: str, space: str, seed: int) -> dict[str, Any]:
    keys = [*ABLATED[budget][0], "tailor.int8=false", f"seed={seed}", *SPACES[space]]
    return tailored(f"axes-{budget}-{space.replace(' ', '_')}-{seed}", images_of("development"), keys)


def axes() -> None:
    """The default space against one with an axis removed or added, on the development images."""
    rows = []
    for budget, (_, spaces) in ABLATED.items():
        for space in spaces:
            found = [axis_run(budget, space, seed)["metrics"]["top1"] for seed in SEEDS]
            rows.append((budget, space, mean(found), *found))
            columns = ["budget", "space", "mean top-1", *(f"seed {seed}" for seed in SEEDS)]
            publish(RESULTS / "axes.csv", Table("Axes", columns, rows), 2)
