"""What every training task settles before its first step: the recipe, the images and the network's shape."""

from dataclasses import dataclass, replace

from vitlab.config.schema import Config
from vitlab.config.training import RecipeConfig
from vitlab.data.imageset import ImageSet
from vitlab.data.source import Split
from vitlab.data.splits import available_splits, open_split
from vitlab.errors import VitlabError
from vitlab.models.classifier import Classifier, adapt
from vitlab.runtime.job import Job

UNCROPPED_SIZE = 32  # images this small cannot spare their border in evaluation

_RECIPES = {
    "retrain": "retrain_tiny, retrain_small, retrain_base, retrain_pit, retrain_cpu, vitbench, vitbench_cpu",
    "transfer": "transfer_cifar10, transfer_cifar100, transfer_cpu",
    "distill": "distill, distill_cpu",
    "supernet_train": "supernet, supernet_cpu",
    "calibrate": "calibrate_cifar100, calibrate_imagenet, calibrate_cpu",
}


@dataclass(frozen=True)
class Splits:
    train: ImageSet
    val: ImageSet | None
    test: ImageSet | None


def checked_recipe(config: Config) -> RecipeConfig:
    recipe, task = config.recipe, config.task.name
    if recipe.name == "none":
        cause = "trains nothing"
    elif (recipe.distillation is not None) != (task == "distill"):
        cause = "has no distillation settings" if task == "distill" else "is for +experiment=distill"
    else:
        return recipe
    raise VitlabError(f"recipe={recipe.name} {cause}; valid choices for {task}: {_RECIPES[task]}")


def open_splits(config: Config, job: Job, *, with_test: bool = True) -> Splits:
    available = [split for split in available_splits(config.dataset) if with_test or split != "test"]

    def opened(split: Split) -> ImageSet:
        images = open_split(config.dataset, split, config.seed)
        job.note(*images.notes)
        job.record_input(f"{split} split", images.identity, may_change=split == "test")
        return images

    train = opened("train")
    if len(train.classes) < 2:
        raise VitlabError(
            f"dataset: {config.dataset.root} has only the class {train.classes[0]}; training needs two"
        )
    return Splits(
        train, opened("val") if "val" in available else None, opened("test") if "test" in available else None
    )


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
