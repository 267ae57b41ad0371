"""Which of a model's logits each class of a data set stands for."""

import unicodedata
from collections import Counter
from dataclasses import replace
from functools import partial

from vitlab.data.imagenet import has_imagenet_classes, with_imagenet_labels
from vitlab.data.imageset import ImageSet
from vitlab.data.notes import counted, listed
from vitlab.errors import VitlabError
from vitlab.models.model_spec import ModelSpec
from vitlab.runtime.job import Job

IMAGENET_CLASSES = 1000
_REMEDY = "+experiment=transfer trains a head for them"
_composed = partial(unicodedata.normalize, "NFC")  # macOS decomposes the accents in folder names


def with_model_labels(images: ImageSet, spec: ModelSpec, remedy: str = _REMEDY) -> ImageSet:
    """`images`, labelled by the positions of the model's logits."""
    if not spec.num_classes:
        raise VitlabError(f"{spec.title}: has no head, so it predicts no classes; {remedy}")
    if spec.classes is not None:
        return (
            images if images.classes == spec.classes else _by_name(images, spec.classes, spec.title, remedy)
        )
    if spec.num_classes == IMAGENET_CLASSES and has_imagenet_classes(images):
        return with_imagenet_labels(images)
    if spec.num_classes != len(images.classes):
        hint = "name ImageNet's by their WordNet ids, or " * (spec.num_classes == IMAGENET_CLASSES)
        raise VitlabError(
            f"dataset: has {counted(len(images.classes), 'class')} ({listed(images.classes)}), "
            f"but {spec.title} predicts {spec.num_classes:,}; {hint}{remedy}"
        )
    return images.noting(
        f"Warning: {spec.title} does not name its classes, so they are taken to be the data set's, "
        f"in this order: {listed(images.classes)}."
    )


def evaluated_images(images: ImageSet, spec: ModelSpec, job: Job) -> ImageSet:
    """With the model's labels, and recorded as what the job's result depends on."""
    images = with_model_labels(images, spec)
    job.note(*images.notes)
    job.record_input("images", images.identity)
    return images


def _by_name(images: ImageSet, classes: tuple[str, ...], title: str, remedy: str) -> ImageSet:
    known = Counter(map(_composed, classes))
    present = {label: _composed(images.classes[label]) for label in sorted(set(images.labels))}
    if strays := [name for name in present.values() if name not in known]:
        raise VitlabError(
            f"dataset: has {counted(len(strays), 'class')} that {title} does not know ({listed(strays)}); "
            f"its classes are {listed(classes)}; {remedy}"
        )
    if repeated := [name for name in present.values() if known[name] > 1]:
        raise VitlabError(f"dataset: {title} has several classes named {repeated[0]}; remove that folder")
    position = {_composed(name): index for index, name in enumerate(classes)}
    labels = tuple(position[present[label]] for label in images.labels)
    return replace(images, classes=classes, labels=labels).noting(
        f"Matched {counted(len(present), 'class')} by name to the model's {len(classes):,}."
    )
