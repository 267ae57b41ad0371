"""A model made ready for the images and the recipe that it is about to train on."""

from contextlib import suppress
from dataclasses import replace

from vitlab.config.schema import Config
from vitlab.data.held_out import History, Splits
from vitlab.data.own import ModuleImages
from vitlab.errors import VitlabError
from vitlab.models.classifier import Classifier, adapt
from vitlab.models.model_spec import UNCROPPED_SIZE, Size, sides
from vitlab.runtime.job import Job
from vitlab.tasks.inputs.model import open_checkpoint
from vitlab.tasks.inputs.model_history import trained_on


def training_size(config: Config) -> Size | None:
    """Return the recipe's image size. Its default replaces neither an architecture's nor a non-square one."""
    recipe, is_architecture = config.recipe, config.arch is not None and config.checkpoint is None
    if recipe.img_size or config.backbone.img_size or not recipe.default_img_size or is_architecture:
        return recipe.img_size
    return recipe.default_img_size if isinstance(_own_size(config), int | None) else None


def _own_size(config: Config) -> Size | None:
    from vitlab.models.backbones import describe  # timm takes seconds to import

    with suppress(VitlabError):  # loading it at the recipe's size reports any fault that remains
        if config.checkpoint:
            return open_checkpoint(config.checkpoint, config).spec.preprocessing.img_size
        if config.backbone.name:
            return describe(config.backbone.name).spec.preprocessing.img_size
    return None


def fitted_to(
    classifier: Classifier, splits: Splits, history: History, config: Config, job: Job
) -> Classifier:
    """Return the model with the images' classes and the recipe's drop-path, as it will be when trained."""
    if config.recipe.tune != "all" and not classifier.spec.trained:
        raise VitlabError(
            f"recipe.tune={config.recipe.tune} adapts trained weights, and {classifier.spec.title} has none; "
            "valid choice here: all"
        )
    size = classifier.spec.preprocessing.img_size
    adapted = adapt(
        classifier,
        classes=splits.train.classes,
        crop_pct=config.backbone.crop_pct or (1.0 if max(sides(size)) <= UNCROPPED_SIZE else None),
        interpolation="bicubic",  # as in the augmentation
        drop_path=config.recipe.drop_path,
        seed=config.seed,
    )
    job.note(*adapted.notes)
    spec = trained_on(adapted.spec, splits, history)
    if isinstance(splits.train, ModuleImages):  # the model learns the data module's normalisation
        spec = spec.changed(classes=None, channels=None, **splits.train.normalisation)
        splits.train.check_fit(size, spec.preprocessing.mean, spec.preprocessing.std)
    return replace(adapted, spec=replace(spec, trained=True, is_supernet=False, temperature=1.0))
