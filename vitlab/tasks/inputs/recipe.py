"""Whether the configured recipe suits the task."""

from vitlab.config.schema import Config
from vitlab.config.training import RecipeConfig
from vitlab.errors import VitlabError

_RECIPES = {
    "retrain": "retrain_tiny, retrain_small, retrain_base, retrain_pit, retrain_cpu, vitbench, vitbench_cpu",
    "transfer": "transfer_cifar10, transfer_cifar100, transfer_cpu",
    "distill": "distill, distill_cpu",
    "supernet_train": "supernet, supernet_cpu",
    "calibrate": "calibrate_cifar100, calibrate_imagenet, calibrate_cpu",
}


def checked_recipe(config: Config) -> RecipeConfig:
    recipe, task = config.recipe, config.task.name
    if recipe.name == "none":
        cause = "trains nothing"
    elif (recipe.distillation is not None) != (task == "distill"):
        cause = "has no distillation settings" if task == "distill" else "is for +experiment=distill"
    else:
        return recipe
    raise VitlabError(f"recipe={recipe.name} {cause}; valid choices for {task}: {_RECIPES[task]}")
