"""The split whose accuracy a task reports."""

from vitlab.config.schema import Config
from vitlab.data.imageset import ImageSet
from vitlab.data.source import Split
from vitlab.data.splits import available_splits, open_split
from vitlab.errors import VitlabError
from vitlab.runtime.job import Job

_EVERY_IMAGE = "evaluate.split=train dataset.val_fraction=0 evaluates every image"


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
    if any(note.startswith("Held out") for note in images.notes):
        images = images.noting(
            "A model that was trained on this folder has not seen those only if it had the same seed and "
            f"dataset.val_fraction. For any other model, {_EVERY_IMAGE}."
        )
    return "val", images
