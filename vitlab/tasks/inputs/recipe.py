"""Whether the configured recipe suits the task."""

from vitlab.config.schema import Config
from vitlab.config.training import RecipeConfig
from vitlab.data.batching import Batching
from vitlab.errors import VitlabError
from vitlab.runtime.job import Job
from vitlab.storage.locations import conf_dir
from vitlab.training.recipe import Recipe

# By the first word of a recipe's name. Any other is for training from scratch.
_TASKS = {
    "transfer": "transfer",
    "distill": "distill",
    "supernet": "supernet_train",
    "calibrate": "calibrate",
}
_SET_BY_A_DATA_MODULE = {
    *("recipe.min_crop", "recipe.flip", "recipe.shift", "recipe.auto_augment", "recipe.repeats"),
    *("recipe.device_batch_size", "trainer.workers"),
}


def checked_recipe(config: Config) -> RecipeConfig:
    recipe, task = config.recipe, config.task.name
    if recipe.name == "none":
        cause = "trains nothing"
    elif (recipe.distillation is not None) != (task == "distill"):
        cause = "has no distillation settings" if task == "distill" else "is for +experiment=distill"
    else:
        return recipe
    names = sorted({path.stem for path in conf_dir().glob("recipe/*.yaml")} - {"none"})
    valid = [name for name in names if _TASKS.get(name.partition("_")[0], "retrain") == task]
    raise VitlabError(f"recipe={recipe.name} {cause}; valid choices for {task}: {', '.join(valid)}")


def check_recipe_for_module(recipe: Recipe, batching: Batching, job: Job) -> None:
    """Refuse the settings that a user's data module overrules."""
    stated = job.spec.stated_keys
    if overruled := sorted(stated & _SET_BY_A_DATA_MODULE):
        raise VitlabError(
            f"{overruled[0]}: the data module's transforms and loaders decide that; leave it out"
        )
    if recipe.batch_size != batching.batch_size and (recipe.lr_batch_size or "recipe.batch_size" in stated):
        raise VitlabError(
            f"recipe.batch_size={recipe.batch_size}, but the data module gives {batching.batch_size} images "
            f"a step; set recipe.batch_size={batching.batch_size}, which a recipe may scale its rate by"
        )
    job.note("The data module crops, distorts and batches the images; the recipe only erases and mixes them.")
