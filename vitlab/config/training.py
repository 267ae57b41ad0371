"""Schema of the `recipe` group."""

from vitlab.config.fields import Section
from vitlab.training.recipe import Recipe


class RecipeConfig(Recipe, Section):
    name: str = "custom"  # none: the task trains nothing
