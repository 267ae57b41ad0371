"""Chaoyang: colon slide patches, listed in train.json and test.json."""

import json
from pathlib import Path, PurePosixPath
from typing import Any

from vitlab.data.imageset import FileSet, ImageSet
from vitlab.data.notes import counted, listed
from vitlab.data.roots import find_root
from vitlab.data.scanning import unwrap
from vitlab.data.source import Source, Split
from vitlab.data.store import Store
from vitlab.errors import VitlabError

CLASSES = ("normal", "serrated", "adenocarcinoma", "adenoma")
_LISTED: tuple[Split, ...] = ("train", "test")
_EXAMPLE = '{"label": 0, "name": "train/0001.JPG"}'


class Chaoyang(Store):
    def __init__(self, source: Source) -> None:
        layout = "train.json and test.json beside the images"
        self.root = unwrap(find_root(source, layout), lambda folder: any(folder.parent.glob("t*.json")))
        self.splits = tuple(split for split in _LISTED if (self.root / f"{split}.json").is_file())
        if not self.splits:
            raise VitlabError(f"{self.root}: is not Chaoyang, which holds {layout}")
        self.description = f"{self.root} has {' and '.join(f'{split}.json' for split in self.splits)}"

    def read(self, split: Split) -> ImageSet:
        path = self.root / f"{split}.json"
        rows: dict[str, int] = {}
        entries = _entries(path)
        for number, entry in enumerate(entries, 1):
            name, label = _row(f"{path}: entry {number}", entry)
            if rows.setdefault(name, label) != label:
                raise VitlabError(f"{path}: entry {number}: {name} has both label {rows[name]} and {label}")
        notes = [f"Found {counted(len(rows), 'image')} listed in {path}."]
        if repeats := len(entries) - len(rows):
            notes.append(f"Ignored {counted(repeats, 'repeated row')} in {path}.")
        present = set(rows.values())
        if missing := [name for label, name in enumerate(CLASSES) if label not in present]:
            notes.append(f"Warning: {path} lists no images of {listed(missing)}.")
        return FileSet(
            root=self.root, keys=tuple(rows), labels=tuple(rows.values()), classes=CLASSES, notes=tuple(notes)
        )


def _entries(path: Path) -> list[Any]:
    try:
        entries = json.loads(path.read_bytes())  # from bytes, json detects UTF-16 and a byte-order mark
    except OSError as error:
        raise VitlabError(f"{path}: cannot be read: {error.strerror}") from error
    except ValueError as error:
        raise VitlabError(f"{path}: is not valid JSON: {error}") from error
    if not isinstance(entries, list) or not entries:
        raise VitlabError(f"{path}: must be a list with at least one entry like {_EXAMPLE}")
    return entries


def _row(place: str, entry: Any) -> tuple[str, int]:
    if not isinstance(entry, dict) or not isinstance(entry.get("name"), str) or "label" not in entry:
        raise VitlabError(f"{place}: must look like {_EXAMPLE}")
    name, label = PurePosixPath(entry["name"].replace("\\", "/")), entry["label"]
    if type(label) is not int or label not in range(len(CLASSES)):
        raise VitlabError(f"{place}: the label is {label!r}; valid choices: 0, 1, 2, 3")
    if name.is_absolute() or ".." in name.parts:
        raise VitlabError(f"{place}: {name} must be a relative path inside the data set's folder")
    return str(name), label
