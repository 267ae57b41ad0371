"""ImageNet-1K, ImageNet-C, and WordNet ids as ImageNet indices."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path

from vitlab.data.imageset import FileSet, ImageSet
from vitlab.data.layouts.tree import scan_tree
from vitlab.data.notes import counted, listed
from vitlab.data.roots import find_root
from vitlab.data.scanning import ignored_notes, list_folder, unwrap
from vitlab.data.source import Source, Split
from vitlab.data.store import Store
from vitlab.errors import VitlabError, unknown_name

# The official test images have no public labels, so val/ is what everyone reports on.
_FOLDER_OF: dict[Split, str] = {"train": "train", "test": "val"}


@cache
def imagenet_words() -> dict[str, str]:
    """Return the English name of each of ImageNet-1K's WordNet ids, in the order of their indices."""
    from timm.data.imagenet_info import ImageNetInfo  # timm takes seconds to import

    info = ImageNetInfo("imagenet-1k")
    return {wnid: info.label_name_to_description(wnid).partition(",")[0] for wnid in info.label_names()}


@cache
def _index_of() -> dict[str, int]:
    return {wnid: index for index, wnid in enumerate(imagenet_words())}


def imagenet_classes() -> tuple[str, ...]:
    """Return ImageNet-1K's WordNet ids in the order of their indices."""
    return tuple(_index_of())


def has_imagenet_classes(images: ImageSet) -> bool:
    """Return whether every class is named by one of ImageNet-1K's WordNet ids."""
    return all(name in _index_of() for name in images.classes)


def with_imagenet_labels(images: ImageSet) -> ImageSet:
    """Relabel WordNet-id classes for a model with an ImageNet head. Applying it twice is harmless."""
    index_of = _index_of()
    _require_wordnet_ids("dataset.root", images.classes)
    if images.classes == tuple(index_of):
        return images
    indices = [index_of[name] for name in images.classes]
    mapped = replace(images, classes=tuple(index_of), labels=tuple(indices[i] for i in images.labels))
    return mapped.noting(f"Mapped {counted(len(indices), 'WordNet-id folder')} to ImageNet's class indices.")


class ImageNet(Store):
    def __init__(self, source: Source) -> None:
        layout = "train/<WordNet id>/ or val/<WordNet id>/"
        self.root = unwrap(find_root(source, layout), lambda folder: folder.name in _FOLDER_OF.values())
        self.splits = tuple(split for split, name in _FOLDER_OF.items() if (self.root / name).is_dir())
        if not self.splits:
            raise VitlabError(
                f"{self.root}: is not ImageNet, which holds {layout}; dataset=folder reads other layouts"
            )
        found = " and ".join(f"{_FOLDER_OF[split]}/" for split in self.splits)
        self.description = f"{self.root} has {found}, and ImageNet's val/ is the test split"

    def read(self, split: Split) -> ImageSet:
        images = _scan_wordnet_folders(self.root / _FOLDER_OF[split])
        return images.noting("ImageNet's official val/ is the test split.") if split == "test" else images

    def unlabelled(self) -> ImageSet | None:
        """Return the images of a flat `val` folder without labels, if there is no training split.

        The official validation archive unpacks to such a folder, which is enough for a proxy.
        """
        if "train" in self.splits or list_folder(self.root / "val").folders:
            return None
        keys = tuple(list_folder(self.root / "val").images)
        images = FileSet(root=self.root / "val", keys=keys, labels=(0,) * len(keys), classes=("unlabelled",))
        return images.as_training_images("test")


class ImageNetC(Store):
    splits = ("test",)

    def __init__(self, source: Source) -> None:
        layout = "<corruption>/<severity>/<WordNet id>/"
        root = unwrap(find_root(source, layout), lambda folder: bool(_severities(folder)))
        corruptions = [name for name in list_folder(root).folders if _severities(root / name)]
        if not corruptions:
            raise VitlabError(f"{root}: is not ImageNet-C, which holds {layout}")
        if source.corruption is None or source.corruption not in corruptions:
            problem = unknown_name("corruption", source.corruption, corruptions)
            raise VitlabError(f"dataset.corruption: in {root}, {problem}")
        folder = root / source.corruption
        if str(source.severity) not in (severities := _severities(folder)):
            problem = unknown_name("severity", source.severity, severities)
            raise VitlabError(f"dataset.severity: in {folder}, {problem}")
        self.folder = folder / str(source.severity)
        self.description = "ImageNet-C has test images only"

    def read(self, split: Split) -> ImageSet:
        return replace(_scan_wordnet_folders(self.folder), cropped=True)


def _severities(folder: Path) -> list[str]:
    return [name for name in "12345" if (folder / name).is_dir()]


def _require_wordnet_ids(place: object, names: Iterable[str]) -> None:
    if strays := [name for name in names if name not in _index_of()]:
        raise VitlabError(
            f"{place}: {counted(len(strays), 'class folder')} cannot be given an ImageNet index "
            f"({listed(strays)}); the names must be ImageNet-1K's WordNet ids, such as n01440764"
        )


def _scan_wordnet_folders(folder: Path) -> ImageSet:
    tree = scan_tree(folder)
    if not tree.filled:
        raise VitlabError(f"{folder}: has no class folders; sort its images into <WordNet id>/ folders")
    _require_wordnet_ids(folder, [child.name for child in tree.children])
    found = [(part, _index_of()[child.name]) for child in tree.filled for part in child.walk()]
    return FileSet(
        root=folder,
        keys=tuple(part.prefix + name for part, _ in found for name in part.images),
        labels=tuple(label for part, label in found for _ in part.images),
        classes=tuple(_index_of()),
        notes=tuple(ignored_notes(folder, tree.ignored)),
    )
