"""A model made ready for the images and the recipe that it is about to train on."""

from dataclasses import replace

from vitlab.config.schema import Config
from vitlab.data.held_out import History, Splits
from vitlab.data.own import ModuleImages
from vitlab.models.classifier import Classifier, adapt
from vitlab.models.model_spec import UNCROPPED_SIZE
from vitlab.runtime.job import Job
from vitlab.tasks.inputs.model_history import trained_on


def training_size(config: Config) -> int | None:
    """Return the recipe's image size. An architecture has its own, which only `recipe.img_size` replaces."""
    is_architecture = config.arch is not None and config.checkpoint is None
    return config.recipe.img_size or (None if is_architecture else config.recipe.default_img_size)


def fitted_to(
    classifier: Classifier, splits: Splits, history: History, config: Config, job: Job
) -> Classifier:
    """Return the model with the images' classes and the recipe's drop-path, as it will be when trained."""
    size = classifier.spec.preprocessing.img_size
    adapted = adapt(
        classifier,
        classes=splits.train.classes,
        crop_pct=config.backbone.crop_pct or (1.0 if size <= UNCROPPED_SIZE else None),
        interpolation="bicubic",  # as in the augmentation
        drop_path=config.recipe.drop_path,
        seed=config.seed,
    )
    job.note(*adapted.notes)
    spec = trained_on(adapted.spec, splits, history)
    if isinstance(splits.train, ModuleImages):  # the model learns the data module's normalisation
        spec = spec.changed(classes=None, **splits.train.normalisation)
        splits.train.check_fit(size, spec.preprocessing.mean, spec.preprocessing.std)
    return replace(adapted, spec=replace(spec, trained=True, is_supernet=False))
