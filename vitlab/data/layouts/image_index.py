"""Find the image that a table's cell names, with or without its folder and suffix."""

from collections import defaultdict
from collections.abc import Sequence

from vitlab.data.decoding import SUFFIXES
from vitlab.data.layouts.names import folded, is_masks
from vitlab.data.layouts.samples import Sample
from vitlab.data.source import Split


def has_image_suffix(name: str) -> bool:
    return name[name.rfind(".") :].lower() in SUFFIXES


def _without_suffix(name: str) -> str:
    return name[: name.rfind(".")] if has_image_suffix(name) else name


def _key(name: str) -> str:
    """Return a file's name as it is looked up: folded, without its suffix, and a number in its plain form.

    A spreadsheet drops the zeros before a number, and pandas may add .0 after it.
    """
    stem = folded(_without_suffix(name))
    return stem.removesuffix(".0").lstrip("0") if stem.removesuffix(".0").isdecimal() else stem


class ImageIndex:
    """Looks samples up by their file's name, or by that and its folder's, so each lookup is quick."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        self.samples = samples
        self._by_name: dict[str, list[int]] = defaultdict(list)
        self._by_folder: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        self._folders: set[str] = set()
        for position, sample in enumerate(samples):
            folder, _, name = sample.image.rpartition("/")
            self._by_name[_key(name)].append(position)
            self._folders.add(folder)
        self._folders = {folded(part) for folder in self._folders for part in folder.split("/")} - {""}

    def find(self, cell: str, near: str = "", split: Split | None = None) -> list[int]:
        """Return the positions of the samples that fit best: one, unless the cell is wrong or ambiguous.

        `near` is the table's folder, and `split` the one that the row is known to belong to.
        """
        path = cell.replace("\\", "/").removeprefix("./")
        folder, _, name = path.rpartition("/")
        parent, key = folded(folder.rpartition("/")[2]), _key(name)
        found = self._by_name.get(key, []) if name else []
        if found and parent in self._folders:  # any other folder is from the machine that wrote the table
            found = self._in_folders(key).get(parent, []) if len(found) > 1 else self._within(found, parent)
        if len(found) < 2:
            return found
        for fits in (
            lambda sample: _without_suffix(sample.image) == near + _without_suffix(path),
            lambda sample: f"/{_without_suffix(sample.image)}".endswith(f"/{_without_suffix(path)}"),
            lambda sample: _without_suffix(f"/{path}").endswith(f"/{_without_suffix(sample.image)}"),
            lambda sample: f"/{sample.image}".endswith(f"/{name}"),
            lambda sample: not is_masks(sample.image.rpartition("/")[0]),
            lambda sample: sample.image.startswith(near),
            lambda sample: (sample.split or "train") == (split or "train"),
            lambda sample: sample.split != "test",
        ):
            found = [position for position in found if fits(self.samples[position])] or found
        return found

    def _parent(self, position: int) -> str:
        return folded(self.samples[position].image.rpartition("/")[0].rpartition("/")[2])

    def _within(self, found: list[int], parent: str) -> list[int]:
        return [at for at in found if parent in map(folded, self.samples[at].image.split("/")[:-1])]

    def _in_folders(self, key: str) -> dict[str, list[int]]:
        """Return the positions of the samples with this name, by folder.

        A thousand classes may each have a 0.jpg.
        """
        if key not in self._by_folder:
            for position in self._by_name[key]:
                self._by_folder[key][self._parent(position)].append(position)
        return self._by_folder[key]
