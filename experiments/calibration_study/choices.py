"""Which settings the study tries, and how it chooses among them."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from experiments.calibration_study.runs import Records, run_all
from vitlab.runtime.provenance import usable_cores

# Named departures from the defaults.
CHANGES = {
    "fast-head": ("calibration.head_lr=1e-3",),
    "light": ("calibration.dim.weight=0.2",),
    "heavy": ("calibration.dim.weight=3",),
    "narrow": ("calibration.dim.keep=0.2",),
    "middle": ("calibration.token.first_layer=6",),
    "late": ("calibration.token.first_layer=10",),
    "fast-feedback": ("calibration.token.lr=3e-3",),
    "undetached": ("calibration.token.detach=false",),
    "fast-backbone": ("recipe.lr=3e-5",),
    "faster-backbone": ("recipe.lr=1e-4",),
}


class Choice(NamedTuple):
    """Keeps the change with the highest `metric`, or none if no change beats the settings so far."""

    stage: str
    metric: str
    changes: tuple[str, ...]


# The rates of the head and the backbone are shared by all arms, so they are chosen for the control.
CHOICES = (
    Choice("dim", "top1/dim_control", ("fast-head",)),
    Choice("dim", "top1/dim", ("light", "heavy", "narrow")),
    Choice("token", "top1/token", ("middle", "late", "fast-feedback", "undetached")),
    Choice("dim", "top1/dim_control", ("fast-backbone", "faster-backbone")),
)


def overrides(changes: Sequence[str]) -> list[str]:
    return [override for change in changes for override in CHANGES[change]]


def trial(stage: str, changes: Sequence[str]) -> tuple[str, list[str]]:
    """A run's name and overrides. It never opens the test split."""
    other = "calibration.dim." if stage == "token" else "calibration.token."
    changes = [change for change in changes if not CHANGES[change][0].startswith(other)]
    alone = f"calibration={stage}", "calibration.extras=[]", "evaluate.split=val"
    return "_".join([stage, *(changes or ["default"])]), [*alone, *overrides(changes)]


def tune(root: Path, precision: str) -> tuple[Records, list[str]]:
    """Every trial on the first seed's validation images, and the changes that were kept."""
    results: Records = {}
    kept: list[str] = []
    for stage, metric, changes in CHOICES:
        options = [kept, *([*kept, change] for change in changes)]
        run_all(root, precision, dict([trial(stage, kept)]), 1)  # alone first: the others reuse its arms
        results |= run_all(root, precision, dict(trial(stage, option) for option in options), usable_cores())
        scores = [results[trial(stage, option)[0]].metrics[metric] for option in options]
        kept = options[scores.index(max(scores))]
    return results, kept
