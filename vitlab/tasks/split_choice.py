"""The splits that a task opens, and the one whose accuracy it reports."""

from dataclasses import dataclass

from vitlab.config.schema import Config
from vitlab.data.imageset import ImageSet
from vitlab.data.source import Split
from vitlab.data.splits import available_splits, open_split
from vitlab.errors import VitlabError
from vitlab.runtime.job import Job

_EVERY_IMAGE = "evaluate.split=train dataset.val_fraction=0 evaluates every image"


@dataclass(frozen=True)
class Splits:
    train: ImageSet
    val: ImageSet | None
    test: ImageSet | None

    @property
    def judged(self) -> Split:
        return "test" if self.test else "val"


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


def refuse_training_split(config: Config, subject: str) -> None:
    if config.evaluate.split == "train":
        raise VitlabError(
            f"evaluate.split=train would judge {subject} on their own images; valid choices: auto, val, test"
        )


def open_judged_splits(config: Config, job: Job, subject: str) -> tuple[Splits, Split]:
    """Also the one that `subject` is judged on: that of `evaluate.split`; by default test, or else val."""
    split = config.evaluate.split
    splits = open_splits(config, job, with_test=split != "val")
    if split == "auto":
        split = splits.judged
    if getattr(splits, split) is None:
        raise VitlabError(
            f"dataset: has no {split} images to judge {subject} on; add a {split} folder, or hold validation "
            "images out with dataset.val_fraction and evaluate.split=auto"
        )
    return splits, split


def open_reported_split(config: Config, job: Job) -> tuple[Split, ImageSet]:
    """The one that `evaluate.split` names; by default test, or else val. No other split is read."""
    source, split = config.dataset, config.evaluate.split
    if split != "auto":
        return split, open_split(source, split, config.seed)
    available = available_splits(source)
    if "test" in available or not available:  # with none, opening it says why
        return "test", open_split(source, "test", config.seed)
    try:
        images = open_split(source, "val", config.seed)
    except VitlabError as error:
        if "dataset.val_fraction" not in str(error):
            raise
        raise VitlabError(f"dataset: has no test split and no validation images; {_EVERY_IMAGE}") from error
    job.note("There is no test split, so the validation split is evaluated.")
    if images.held_out:
        images = images.noting(
            "A model that was trained on this folder has not seen those only if it had the same seed and "
            f"dataset.val_fraction. For any other model, {_EVERY_IMAGE}."
        )
    return "val", images
