"""The trials: one further epoch from a baseline, judged on validation images."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from torch import Tensor

from experiments.mask_study.last_blocks import Cached, trained, vectors
from experiments.mask_study.rules import Rules
from vitlab.calibration.intervals import paired_difference
from vitlab.reports.tables import Table


class Trial(NamedTuple):
    rule: str
    weight: float = 0  # of the penalty, or the label smoothing
    keep: float = 0.4
    lr: float = 2e-4


def _weighted(*rules: str) -> list[Trial]:
    return [Trial(rule, weight) for rule in rules for weight in (0.2, 1)]


CONTROLS = [Trial("control", lr=lr) for lr in (3e-5, 1e-4, 2e-4)]
# By the baseline's epochs and rate.
TRIALS = {
    (4, 3e-5): [
        *_weighted("relevance", "random", "class_mean", "code", "no_mask", "shrunk", "self_distillation"),
        *(Trial("smoothing", share, lr=1e-4) for share in (0.1, 0.3)),
        *(Trial(rule, 1, keep) for keep in (0.1, 0.8) for rule in ("relevance", "random")),
    ],
    (12, 1e-4): _weighted("relevance", "random", "class_mean", "code"),
}


def _rights(network: Any, val: Cached, alike: Tensor) -> tuple[Tensor, Tensor]:
    """Return which images are right among all classes, and among those that are like their own."""
    logits, near = network.head(vectors(network, val)), alike[val.labels]
    return logits.argmax(1) == val.labels, logits.gather(1, near).argmax(1) == 0


def _rows(baseline: Any, train: Cached, val: Cached, trials: list[Trial]) -> Iterator[list[Any]]:
    rules = Rules(baseline, train)

    def rights(trial: Trial) -> tuple[Tensor, Tensor]:
        is_plain = trial.rule in ("control", "smoothing")
        options: Any = {"smoothing": trial.weight} if is_plain else {"penalty": rules.penalty(*trial[:3])}
        return _rights(trained(baseline, train, 1, trial.lr, **options), val, rules.alike())

    found = {Trial("baseline", lr=0): _rights(baseline, val, rules.alike())}
    found |= {trial: rights(trial) for trial in (*CONTROLS, *trials)}
    control = max((found[trial][0] for trial in CONTROLS), key=lambda right: int(right.sum()))
    for trial, own in found.items():
        rule, weight, keep, lr = trial
        scores = (100 * float(right.double().mean()) for right in own)
        share = keep if rule in ("relevance", "random", "shrunk") else None
        yield [rule, weight, share, f"{lr:g}", *scores, *paired_difference(own[0], control)]


def trial_table(network: Any, train: Cached, val: Cached) -> Table:
    rows = [
        [epochs, *row]
        for (epochs, lr), trials in TRIALS.items()
        for row in _rows(trained(network, train, epochs, lr), train, val, trials)
    ]
    columns = "baseline_epochs rule weight keep lr top1 top1_among_alike over_best_control low high"
    return Table("Top-1 on validation images", columns.split(), rows)
