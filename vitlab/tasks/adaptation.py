"""A model made ready for the images and the recipe that it is about to train on."""

from dataclasses import replace

from vitlab.config.schema import Config
from vitlab.data.imageset import ImageSet
from vitlab.models.classifier import Classifier, adapt
from vitlab.models.model_spec import UNCROPPED_SIZE
from vitlab.runtime.job import Job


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
