"""The models that one calibration trains, and which of them each is compared with."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from vitlab.calibration.settings import Calibration

Stage = Literal[
    "baseline",
    "plain",
    "token",
    "dim",
    "dim_random",
    "dim_unmasked",
    "fold_back",
    "mixup",
    "self_distillation",
    "averaging",
]
# An arm repeats one of these, so that an arm of any length has such a match. By stage: name and title.
_REPEATED: dict[Stage, tuple[str, str]] = {
    "plain": ("control", "Control"),
    "mixup": ("mixup", "Mixup"),
    "self_distillation": ("self_distillation", "Self-distillation"),
    "averaging": ("averaging", "Weight averaging"),
}
RIVAL_RECIPES: tuple[Stage, ...] = ("mixup", "self_distillation", "averaging")
_RIVALS = ("plain", *RIVAL_RECIPES, "dim_random", "dim_unmasked")


class Arm(NamedTuple):
    """A model, by the stages that follow the baseline. Stages in the same position see the same batches."""

    stages: tuple[Stage, ...] = ()

    @property
    def name(self) -> str:
        if self.stage in _REPEATED:
            return f"{_REPEATED[self.stage][0]}_{len(self.stages)}"
        if self.stages == ("token", "dim"):
            return "all"
        return self.stage

    @property
    def stage(self) -> Stage:
        return self.stages[-1] if self.stages else "baseline"

    @property
    def is_rival(self) -> bool:
        return self.stage in _RIVALS

    @property
    def parent(self) -> "Arm":
        return Arm(self.stages[:-1])

    @property
    def control(self) -> "Arm":
        """Return the arm that fine-tunes plainly for as many steps."""
        return Arm(tuple("plain" for _ in self.stages))

    @property
    def title(self) -> str:
        count = len(self.stages)
        if self.stage in _REPEATED:
            return f"{_REPEATED[self.stage][1]}, {count} {'stage' if count == 1 else 'stages'}"
        return _TITLES[self.name]

    def rivals(self, arms: Iterable["Arm"]) -> list["Arm"]:
        """Return the other rivals among `arms` that train for as many steps."""
        return [arm for arm in arms if arm.is_rival and arm != self and arm.control == self.control]


BASELINE, TOKEN, DIM, ALL = Arm(), Arm(("token",)), Arm(("dim",)), Arm(("token", "dim"))
NAMED = {"token": TOKEN, "dim": DIM, "all": ALL}
_DIM_VARIANTS: dict[str, Stage] = {"random_masks": "dim_random", "no_mask": "dim_unmasked"}
_TITLES = {
    "baseline": "Baseline",
    "token": "+Token",
    "dim": "+Dim",
    "all": "+All",
    "dim_random": "+Dim, random masks",
    "dim_unmasked": "+Dim, no mask",
    "fold_back": "Fold-back",
}


def compared_arms(settings: Calibration, starts_with_feedback: bool = False) -> list[Arm]:
    """Return the arms to compare with their controls: those of the paper's table, then the extras."""
    arms = [TOKEN, DIM, ALL] if settings.stages == "all" else [NAMED[settings.stages]]
    if DIM in arms:
        arms += [Arm((stage,)) for extra, stage in _DIM_VARIANTS.items() if extra in settings.extras]
    if (TOKEN in arms or starts_with_feedback) and "fold_back" in settings.extras:
        arms.append(Arm((*NAMED[settings.stages].stages, "fold_back")))
    lengths = range(1, max(len(arm.stages) for arm in arms) + 1)
    return arms + [Arm((stage,) * n) for n in lengths for stage in RIVAL_RECIPES if stage in settings.extras]


def idle_extras(settings: Calibration, compared: list[Arm]) -> list[str]:
    """Return the extras that have no stage to apply to."""
    stages = {arm.stage for arm in compared}
    return [extra for extra in settings.extras if _DIM_VARIANTS.get(extra, extra) not in stages]


def training_order(compared: list[Arm]) -> list[Arm]:
    """Return each arm once, after its parent and its control."""
    arms = [BASELINE]
    for arm in compared:
        arms += [arm.control, arm]
    return list(dict.fromkeys(arms))
