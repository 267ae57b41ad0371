"""Chooses the settings on validation images of one pair: ViT-T on CIFAR-100.

Every arm gets three values. The first is the default, and stays unless another is clearly better.
"""

from collections.abc import Mapping

from experiments.calibration_study.images import DEVELOPMENT
from experiments.calibration_study.runs import Record, Runs
from vitlab.calibration.intervals import paired_difference
from vitlab.reports.tables import Table

RATES = ("recipe.lr=5e-5", "recipe.lr=2e-4", "recipe.lr=5e-4")  # all arms take the control's choice
_WEIGHTS = (1, 0.1, 5)
CANDIDATES = {
    "token": [f"calibration.token.lr={rate}" for rate in ("5e-4", "1e-4", "3e-3")],
    "dim": [f"calibration.dim.weight={weight}" for weight in _WEIGHTS],
    "dim_random": [f"calibration.random_masks.weight={weight}" for weight in _WEIGHTS],
    "dim_unmasked": [f"calibration.no_mask.weight={weight}" for weight in _WEIGHTS],
    "mixup_1": [
        f"calibration.mixup.alpha={alpha} calibration.mixup.label_smoothing={smoothing}"
        for alpha, smoothing in ((0.2, 0.1), (0.2, 0.3), (0.8, 0.1))
    ],
    "self_distillation_1": [f"calibration.self_distillation.weight={weight}" for weight in _WEIGHTS],
    "averaging_1": [f"calibration.averaging.lr_scale={scale}" for scale in (1, 2, 4)],
}
RIVALS = "random_masks,no_mask,mixup,self_distillation,averaging"


def _choice(arm: str, trials: Mapping[str, Record]) -> str:
    default, best = next(iter(trials)), max(trials, key=lambda keys: trials[keys].top1(arm))
    lead = paired_difference(trials[best].is_right(arm), trials[default].is_right(arm))
    return best if lead.low > 0 else default


def tune(runs: Runs) -> tuple[list[str], Table]:
    """Return the chosen keys, and every trial. The draw has no test images."""

    def trial(name: str, stages: str, extras: str, *keys: str) -> Record:
        own = "backbone=vit_tiny", f"calibration={stages}", f"calibration.extras=[{extras}]", *keys
        return runs.record(name, DEVELOPMENT, "development", own, shares=True)

    trials = {"control_1": {rate: trial(f"rate_{n}", "dim", "", rate) for n, rate in enumerate(RATES)}}
    rate = _choice("control_1", trials["control_1"])
    for number, values in enumerate(zip(*CANDIDATES.values(), strict=True)):
        # No arm reads another's key, so one run tries a value for each.
        token, *others = " ".join(values).split()
        plain = trial(f"dim_{number}", "dim", RIVALS, rate, *others)
        two_pass = trial(f"token_{number}", "token", "", rate, token)
        for arm, value in zip(CANDIDATES, values, strict=True):
            trials.setdefault(arm, {})[value] = two_pass if arm == "token" else plain
    chosen = {arm: _choice(arm, own) for arm, own in trials.items()}
    rows = [
        (arm, value, record.top1(arm), "yes" if value == chosen[arm] else "")
        for arm, own in trials.items()
        for value, record in own.items()
    ]
    columns = "arm", "keys", "top1", "chosen"
    return " ".join(chosen.values()).split(), Table("Top-1 on validation images", columns, rows)
