"""Schemas of the `recipe`, `optimizer` and `scheduler` groups."""

from typing import Annotated, Any

from pydantic import AfterValidator

from vitlab.config.fields import Section
from vitlab.config.instantiation import TARGET
from vitlab.config.running import Target
from vitlab.errors import VitlabError, unknown_name
from vitlab.training.recipe import Recipe

ADAMW = {TARGET: "torch.optim.AdamW"}
COSINE = {TARGET: "timm.scheduler.CosineLRScheduler", "interval": "step"}
INTERVALS = ("step", "epoch")
_MADE_FOR_STEPS = (".CosineLRScheduler", ".OneCycleLR", ".CyclicLR")


class RecipeConfig(Recipe, Section):
    name: str = "custom"  # none: the task trains nothing


def _without_recipe_keys(values: dict[str, Any]) -> dict[str, Any]:
    for name in ("lr", "weight_decay"):
        if name in values:
            raise VitlabError(
                f"optimizer.{name}: the recipe sets it for each parameter group; set recipe.{name}"
            )
    return values


def _with_interval(values: dict[str, Any]) -> dict[str, Any]:
    """Return a scheduler's settings with a valid `interval`.

    As in Lightning, a scheduler counts epochs, unless it is made for steps or the config says so.
    """
    values = {"interval": "step" if values[TARGET].endswith(_MADE_FOR_STEPS) else "epoch"} | values
    if values["interval"] not in INTERVALS:
        raise VitlabError(unknown_name("scheduler.interval", values["interval"], INTERVALS))
    return values


OptimizerConfig = Annotated[Target, AfterValidator(_without_recipe_keys)]
SchedulerConfig = Annotated[Target, AfterValidator(_with_interval)]
