"""Masks as a file."""

import json
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from vitlab.calibration.masks import Masks
from vitlab.errors import VitlabError
from vitlab.models.weight_files import METADATA_KEY
from vitlab.storage.atomic import write_bytes
from vitlab.storage.formats import refuse_newer

MASKS_NAME = "masks.safetensors"
FORMAT, VERSION = "vitlab-masks", 1


def save_masks(path: Path, masks: Masks, classes: tuple[str, ...] | None) -> None:
    tensors = {name: getattr(masks, name).clone().contiguous() for name in Masks._fields[1:]}
    header = {"format": FORMAT, "version": VERSION, "layer": masks.layer, "classes": classes}
    write_bytes(path, save(tensors, {METADATA_KEY: json.dumps(header)}))


def load_masks(path: Path) -> Masks:
    try:
        with safe_open(path, "pt") as file:
            header = json.loads(file.metadata()[METADATA_KEY])
            refuse_newer(path, header["version"], VERSION)
            return Masks(header["layer"], *(file.get_tensor(name) for name in Masks._fields[1:]))
    except (OSError, SafetensorError, ValueError, TypeError, KeyError) as error:
        raise VitlabError(
            f"{path}: is damaged, or holds no masks; delete it to compute them again"
        ) from error
