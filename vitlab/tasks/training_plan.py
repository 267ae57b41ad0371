"""What every training task settles before its first step: the recipe and the network's shape."""

from dataclasses import replace

from vitlab.config.schema import Config
from vitlab.config.training import RecipeConfig
from vitlab.data.imageset import ImageSet
from vitlab.errors import VitlabError
from vitlab.models.classifier import Classifier, adapt
from vitlab.models.model_spec import UNCROPPED_SIZE
from vitlab.runtime.job import Job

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


def fitted_to(classifier: Classifier, images: ImageSet, config: Config, job: Job) -> Classifier:
    """The model with the images' classes and the recipe's drop-path, described as it will be when trained."""
    size = config.backbone.img_size or config.recipe.img_size or classifier.spec.preprocessing.img_size
    adapted = adapt(
        classifier,
        classes=images.classes,
        img_size=size,
        crop_pct=1.0 if size <= UNCROPPED_SIZE else None,
        interpolation="bicubic",  # as in the augmentation
        drop_path=config.recipe.drop_path,
        seed=config.seed,
    )
    job.note(*adapted.notes)
    return replace(adapted, spec=replace(adapted.spec, trained=True, is_supernet=False))
