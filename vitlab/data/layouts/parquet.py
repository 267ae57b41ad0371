"""Parquet files as the model hub stores image sets. Their pictures are unpacked into the cache, once."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from vitlab.data.archives import build_once
from vitlab.data.layouts.columns import is_label_name
from vitlab.data.layouts.names import split_in
from vitlab.data.layouts.samples import Sample, Samples
from vitlab.data.layouts.tree import Folder
from vitlab.data.notes import counted, listed
from vitlab.data.source import LABEL_MODES, Source, Split
from vitlab.errors import VitlabError
from vitlab.storage.checksums import value_sha256
from vitlab.storage.locations import cache_dir


def read_parquet(root: Path, tree: Folder, source: Source) -> Samples | None:
    """Return the samples in the Parquet files, or None if none of them holds pictures."""
    found = [part.prefix + name for part in tree.walk() for name in part.tables if name.endswith(".parquet")]
    if source.labels in LABEL_MODES:
        return None
    images = {name: column for name in found if (column := _image_column(root / name, source.image_column))}
    if not images:
        return None
    splits = {name: _split(name) for name in images}
    notes = []
    if any(splits.values()) and (extras := [name for name in images if not splits[name]]):
        notes.append(f"Ignored {listed(extras)}: the name says no split.")
        images = {name: column for name, column in images.items() if splits[name]}
    for split in set(splits.values()):
        if len(folders := {Path(name).parent for name in images if splits[name] == split}) > 1:
            raise VitlabError(
                f"{root}: holds several data sets ({listed(sorted(folders))}); name one in dataset.root"
            )

    samples: list[Sample] = []
    classes = None
    for name in images:
        labels, names = _labels(root / name, images[name], source.label_column)
        classes = classes or names
        samples += [Sample(f"{name}/{row}", label, splits[name]) for row, label in enumerate(labels)]
    labelled = {sample.label for sample in samples if sample.label}
    if classes is None and all(label.isdecimal() for label in labelled):
        classes = sorted(labelled, key=int)
    stamps = [(str(root.resolve() / name), *_stamp(root / name), column) for name, column in images.items()]
    folder = build_once(cache_dir() / "parquet" / value_sha256(stamps)[:16], partial(_unpack, root, images))
    return Samples(folder, samples, counted(len(images), "Parquet file"), classes, notes=notes)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import pyarrow.parquet  # slow to import, and few data sets need it

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            yield file
    except pyarrow.ArrowException as error:
        raise VitlabError(
            f"{path}: is damaged or no Parquet file; a clone without Git LFS holds only pointers"
        ) from error


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_ctime_ns


def _split(name: str) -> Split | None:
    return next(filter(None, map(split_in, reversed(name.split("/")))), None)


def _image_column(path: Path, wanted: str | None) -> str | None:
    with _opened(path) as file:
        leaves = [column.path for column in file.schema]
    found = [
        leaf.removesuffix(".bytes") for leaf in leaves if leaf.endswith(".bytes") and leaf.count(".") == 1
    ]
    if len(found) > 1 and wanted not in found:
        raise VitlabError(
            f"{path}: the columns {listed(found)} all hold images; choose with dataset.image_column"
        )
    return wanted if wanted in found else next(iter(found), None)


def _labels(path: Path, image_column: str, wanted: str | None) -> tuple[list[str | None], list[str] | None]:
    """Return each row's label, and the class names if the file has them.

    The hub marks a hidden label with -1.
    """
    with _opened(path) as file:
        schema = file.schema_arrow
        features = (
            json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
        )
        others = [name for name in schema.names if name != image_column]
        if not others:
            return [None] * file.metadata.num_rows, None
        with_names = [name for name in others if "names" in features.get(name, {})]
        named = [name for name in with_names or others if is_label_name(name)]
        choices = [name for name in others if name == wanted] if wanted else named or with_names or others
        if len(choices) != 1:
            raise VitlabError(
                f"{path}: it is unclear which column holds the labels ({listed(others, 20)}); "
                "choose with dataset.label_column=NAME"
            )
        values = file.read(choices).column(0).to_pylist()
    names = features[choices[0]]["names"] if choices[0] in with_names else None
    for row, value in enumerate(values, 1):
        is_class = value in range(-1, len(names)) if names else isinstance(value, int | str)
        if value is not None and not is_class:
            raise VitlabError(f"{path}: row {row}: its {choices[0]} is {value!r}, which is no class")
    is_hidden = names is not None or set(values) == {-1}
    return [
        None if value is None or (is_hidden and value == -1) else str(names[value] if names else value)
        for value in values
    ], names


def _unpack(root: Path, images: dict[str, str], target: Path) -> None:
    for name, column in images.items():
        (target / name).mkdir(parents=True)
        with _opened(root / name) as file:
            batches = file.iter_batches(batch_size=64, columns=[column])
            for row, image in enumerate(image for batch in batches for image in batch.column(0).to_pylist()):
                if not image or image["bytes"] is None:
                    raise VitlabError(f"{root / name}: row {row + 1}: names its image but does not hold it")
                (target / name / str(row)).write_bytes(image["bytes"])
