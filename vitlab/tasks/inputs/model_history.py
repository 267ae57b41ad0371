"""The images that a model has trained on."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from vitlab.config.schema import Config
from vitlab.data.contents import digests
from vitlab.data.held_out import History, Splits
from vitlab.data.source import Source
from vitlab.data.splits import open_split
from vitlab.errors import VitlabError
from vitlab.models.checkpoints import checkpoint_files
from vitlab.models.model_spec import ModelSpec
from vitlab.runtime.run_folder import RUN_FILE, read_record


def history_of(config: Config, *specs: ModelSpec) -> History:
    """Return what the models remember together. The last is that of the key `checkpoint`."""
    known = [np.frombuffer(spec.trained_on, "<u8") for spec in specs]
    if config.supernet_weights and specs[-1].trained and not specs[-1].trained_on:
        known += _from_run_folder(checkpoint_files(config.supernet_weights)[0], config.dataset)
    return History(np.unique(np.concatenate(known)), specs[-1].bit_depth)


def trained_on(spec: ModelSpec, splits: Splits, history: History) -> ModelSpec:
    """Return the description of a model once it has also trained on these splits."""
    known = np.union1d(history.digests, digests(splits.train)).astype("<u8")
    return replace(spec, trained_on=known.tobytes(), bit_depth=splits.bit_depth)


def _from_run_folder(model: Path, current: Source) -> list[np.ndarray]:
    """Return the digests of a model's training images, from the run that left it.

    A model of format 1 lists no images, but its run says how to find them again.
    """
    folder = model.parents[2] if model.parent.parent.name == "arms" else model.parent
    record = None
    with suppress(VitlabError):  # another program's run.json
        record = read_record(folder / RUN_FILE)
    if record is None:
        return []
    inputs, stored = record["inputs"], record["config"]
    parent = Path(inputs.get("checkpoint", {}).get("path", ""))
    earlier = _from_run_folder(parent, current) if parent.is_file() and parent.parent != folder else []
    if "train split" not in inputs:
        return earlier
    source = Source(**stored["dataset"])
    for root in dict.fromkeys([source.root, current.root]):
        with suppress(VitlabError):  # the images have moved
            images = open_split(replace(source, root=root), "train", stored["seed"])
            if images.identity == inputs["train split"]["sha256"]:
                return [*earlier, digests(images)]
    if source.root and current.root and Path(source.root).resolve() == Path(current.root).resolve():
        raise VitlabError(
            f"{model}: was trained on {source.root}, which has changed since, and does not list its "
            "images, so none there is sure to be held out; put the held-out images in a folder of their own"
        )
    return earlier
