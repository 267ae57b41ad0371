"""CIFAR-10, CIFAR-100 and Oxford Flowers, through torchvision's classes."""

import socket
from collections.abc import Callable
from http.client import HTTPException
from pathlib import Path
from typing import Any

from torchvision.datasets import CIFAR10, CIFAR100, Flowers102

from vitlab.data.archives import build_once
from vitlab.data.imageset import ArraySet, FileSet, ImageSet
from vitlab.data.notes import counted
from vitlab.data.roots import default_roots, given_root
from vitlab.data.source import Source, Split
from vitlab.data.store import Store
from vitlab.errors import UnavailableError, VitlabError
from vitlab.storage.locations import data_dir, downloads_allowed

_TIMEOUT_SECONDS = 60


class Cifar(Store):
    splits = ("train", "test")

    def __init__(self, source: Source) -> None:
        self.source = source
        self.dataset = {"cifar10": CIFAR10, "cifar100": CIFAR100}[source.name]
        self.description = f"{source.name} has training and test images"

    def read(self, split: Split) -> ImageSet:
        folder = _find_or_download(self.source, self.dataset.base_folder, self.dataset)
        # These files are pickles. torchvision checks each against its published checksum before loading it.
        data = _load(self.dataset, folder, train=split == "train")
        return ArraySet(
            pixels=data.data,
            keys=tuple(range(len(data))),
            labels=tuple(data.targets),
            classes=tuple(data.classes),
            notes=(f"Found {counted(len(data), f'{split} image')} in {folder}.",),
        )


class Flowers(Store):
    splits = ("train", "test")
    description = "flowers has training and test images"

    def __init__(self, source: Source) -> None:
        self.source = source

    def read(self, split: Split) -> ImageSet:
        folder = _find_or_download(self.source, "flowers-102", Flowers102)
        parts = ("train", "val") if split == "train" else ("test",)
        # With `Path` as its loader, the data set yields file names and decodes nothing.
        rows = [row for part in parts for row in _load(Flowers102, folder, split=part, loader=Path)]
        return FileSet(
            root=folder / "jpg",
            keys=tuple(path.name for path, _ in rows),
            labels=tuple(label for _, label in rows),
            classes=tuple(Flowers102.classes),
            notes=(f"Found {counted(len(rows), 'image')} in {folder}: the {' and '.join(parts)} ids.",),
        )


def _load(dataset: Callable[..., Any], folder: Path, **arguments: Any) -> Any:
    try:
        return dataset(folder.parent, **arguments)
    except (RuntimeError, OSError) as error:
        raise VitlabError(
            f"{folder}: a file is missing, unreadable or not the published one; restore the official files, "
            "or remove the folder and leave dataset.root unset to download them"
        ) from error


def _find_or_download(source: Source, name: str, dataset: Callable[..., Any]) -> Path:
    """Return the folder `name`, which the official archive unpacks to, and download it if needed."""
    if source.root is not None:
        root = given_root(source.root)
        if (root / name).is_dir():
            return root / name
        if root.name == name:
            return root
        raise VitlabError(
            f"dataset.root: {root} has no {name}/; name the folder that holds it, leave dataset.root unset "
            "to download it, or use dataset=folder for picture files in class folders"
        )
    roots = default_roots(source.name)
    data = data_dir()
    places = [root / name for root in ([data.absolute(), *roots] if data else roots)]
    for place in places:
        if place.is_dir():
            return place
    absent = f"dataset.root: {source.name} is not at {' or '.join(map(str, places))}"
    remedy = f"set dataset.root to a folder that holds {name}/"
    if not downloads_allowed():
        raise UnavailableError(f"{absent}, and VITLAB_DOWNLOAD=0 forbids downloading it; {remedy}")

    def download(staging: Path) -> None:
        previous = socket.getdefaulttimeout()
        socket.setdefaulttimeout(_TIMEOUT_SECONDS)  # torchvision sets none, and would wait for ever
        try:
            dataset(staging, download=True)
        except (OSError, RuntimeError, HTTPException) as error:
            raise UnavailableError(f"{absent}, and its download failed ({error}); {remedy}") from error
        finally:
            socket.setdefaulttimeout(previous)
        for archive in [path for path in staging.iterdir() if path.name != name]:
            archive.unlink()
        for path in list((staging / name).iterdir()):
            path.rename(staging / path.name)
        (staging / name).rmdir()

    return build_once(roots[-1] / name, download)
