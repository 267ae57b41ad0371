"""The images that a task trains on or measures a model on, recorded as the job's inputs."""

from dataclasses import replace

from vitlab.config.schema import Config
from vitlab.data.class_matching import Matched, match_classes
from vitlab.data.contents import digests
from vitlab.data.held_out import Evaluated, History, Splits, open_evaluated, open_splits
from vitlab.data.imageset import ImageSet, digest_of
from vitlab.data.own import ModuleImages
from vitlab.data.source import Split
from vitlab.errors import VitlabError
from vitlab.models.model_spec import ModelSpec, Preprocessing
from vitlab.runtime.job import Job


def training_splits(config: Config, job: Job, history: History, *, with_test: bool = True) -> Splits:
    splits = open_splits(config.dataset, config.seed, history, with_test=with_test)
    for split, images in splits.found.items():
        _record(f"{split} split", images, job, may_change=split == "test")
    if isinstance(splits.train, ModuleImages):  # its sampler and its hooks act beyond what the checksums see
        job.record_code("data module", type(splits.train.module))
    job.record_input("list of splits", " ".join(splits.found), may_change=True)
    job.note(*splits.left_out.values())
    if len(set(splits.train.labels)) < 2:
        only, place = splits.train.classes[splits.train.labels[0]], config.dataset.root or config.dataset.name
        raise VitlabError(f"dataset: {place} has only the class {only}; training needs two")
    return splits


def refuse_training_split(config: Config, subject: str) -> None:
    if config.evaluate.split == "train":
        raise VitlabError(
            f"evaluate.split=train would judge {subject} on their own images; valid choices: auto, val, test"
        )


def splits_with_verdict(config: Config, job: Job, history: History, subject: str) -> tuple[Splits, Split]:
    """Return the splits, and the one to evaluate `subject` on: `evaluate.split`, else test, else val."""
    split = config.evaluate.split
    splits = training_splits(config, job, history, with_test=split != "val")
    if split == "auto":
        split = splits.reported
    if getattr(splits, split) is None:
        raise VitlabError(
            f"dataset: has no {split} images to judge {subject} on. {splits.left_out.get(split, '')} Add a "
            f"{split} folder, or hold validation images out with dataset.val_fraction and evaluate.split=auto"
        )
    return splits, split


def with_model_scale(config: Config, history: History) -> Config:
    """Return the config that reads 16-bit files as the model's training did."""
    source = replace(config.dataset, bit_depth=config.dataset.bit_depth or history.bit_depth)
    return config.model_copy(update={"dataset": source})


def evaluated_images(
    config: Config, job: Job, spec: ModelSpec, history: History, split: Split | None = None
) -> tuple[Evaluated, Matched]:
    """Return the images of `split`, or of `evaluate.split`, with the model's labels."""
    evaluated = open_evaluated(config.dataset, split or config.evaluate.split, config.seed, history)
    job.note(*evaluated.images.notes)  # before the classes can be refused
    matched = match_classes(evaluated.images, spec)
    _record("images", matched.images, job)
    note_assumed_normalisation(matched.images, spec.preprocessing, job)
    return evaluated._replace(images=matched.images), matched


def note_assumed_normalisation(images: ImageSet, model: Preprocessing, job: Job) -> None:
    if isinstance(images, ModuleImages) and len(images.normalisation) < 2:
        job.note(
            f"The data module has no attributes mean and std, so it is taken to normalise with the model's: "
            f"{list(model.mean)} and {list(model.std)}. If it does not, add them."
        )


def _record(name: str, images: ImageSet, job: Job, *, may_change: bool = False) -> None:
    job.note(*images.notes)
    job.record_input(name, images.identity, may_change=may_change)
    job.record_input(
        f"{name} (pixels)", f"{digest_of(digests(images).tobytes()):016x}", may_change=may_change
    )
