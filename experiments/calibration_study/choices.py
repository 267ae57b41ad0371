"""Chooses the settings on validation images of one pair: ViT-T on CIFAR-100. Every arm gets three values."""

from experiments.calibration_study.images import DEVELOPMENT
from experiments.calibration_study.runs import Record, Runs
from vitlab.reports.tables import Table

RATES = ("recipe.lr=5e-5", "recipe.lr=2e-4", "recipe.lr=5e-4")  # all arms take the control's best
_WEIGHTS = (0.01, 0.1, 1)
CANDIDATES = {
    "token": [f"calibration.token.lr={rate}" for rate in ("1e-4", "5e-4", "3e-3")],
    "dim": [f"calibration.dim.weight={weight}" for weight in _WEIGHTS],
    "dim_random": [f"calibration.random_masks.weight={weight}" for weight in _WEIGHTS],
    "dim_unmasked": [f"calibration.no_mask.weight={weight}" for weight in _WEIGHTS],
    "mixup_1": [
        f"calibration.mixup.alpha={alpha} calibration.mixup.label_smoothing={smoothing}"
        for alpha, smoothing in ((0.2, 0.1), (0.2, 0.3), (0.8, 0.1))
    ],
    "self_distillation_1": [f"calibration.self_distillation.weight={weight}" for weight in (0.1, 0.5, 2)],
    "averaging_1": [f"calibration.averaging.lr_scale={scale}" for scale in (1, 2, 4)],
}
CLASS_TARGETS = [f"calibration.class_targets.weight={weight}" for weight in (0.3, 1.5, 8)]
RIVALS = "random_masks,no_mask,mixup,self_distillation,averaging"


def tune(runs: Runs) -> tuple[list[str], Table]:
    """Return the chosen keys, and every trial. The draw has no test images."""

    def trial(name: str, stages: str, extras: str, *keys: str) -> Record:
        own = "backbone=vit_tiny", f"calibration={stages}", f"calibration.extras=[{extras}]", *keys
        return runs.record(name, DEVELOPMENT, "development", own, shares=True)

    scores = {
        "control_1": {
            rate: trial(f"rate_{number}", "dim", "", rate).validation["control_1"]
            for number, rate in enumerate(RATES)
        }
    }
    rate = max(RATES, key=scores["control_1"].__getitem__)
    for number, values in enumerate(zip(*CANDIDATES.values(), strict=True)):
        # No arm reads another's key, so one run tries a value for each.
        token, *others = " ".join(values).split()
        found = trial(f"dim_{number}", "dim", RIVALS, rate, *others).validation
        found = found | trial(f"token_{number}", "token", "", rate, token).validation
        for arm, value in zip(CANDIDATES, values, strict=True):
            scores.setdefault(arm, {})[value] = found[arm]
    scores["class_targets"] = {
        key: trial(f"targets_{number}", "dim", "class_targets", rate, key).validation["class_targets"]
        for number, key in enumerate(CLASS_TARGETS)
    }
    chosen = {arm: max(own, key=own.__getitem__) for arm, own in scores.items()}
    rows = [
        (arm, value, top1, "yes" if value == chosen[arm] else "")
        for arm, own in scores.items()
        for value, top1 in own.items()
    ]
    columns = "arm", "keys", "top1", "chosen"
    return " ".join(chosen.values()).split(), Table("Top-1 on validation images", columns, rows)
