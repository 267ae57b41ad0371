"""Where a calibration keeps each finished step, and shares it with other runs."""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import vitlab
from vitlab.data.held_out import Splits
from vitlab.data.imageset import ImageSet
from vitlab.errors import VitlabError
from vitlab.models.checksums import weights_sha256
from vitlab.models.classifier import Classifier
from vitlab.storage.atomic import atomic_file, write_text
from vitlab.storage.checksums import file_sha256, value_sha256
from vitlab.storage.locations import user_path
from vitlab.storage.steps import Steps

ARMS = "arms"
HISTORY_NAME = "history.json"
DIVERGED_NAME = "diverged.json"  # in place of the history and the model


def copy_file(source: Path, target: Path) -> None:
    with atomic_file(target) as file, source.open("rb") as original:
        shutil.copyfileobj(original, file)


def check_store(store: str) -> None:
    try:
        (path := user_path(store)).mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path).close()
    except OSError as error:
        raise VitlabError(f"calibration.reuse={store}: cannot be written: {error.strerror}") from error


@cache
def training_code_sha256() -> str:
    """Return a checksum of vitlab's source, so that no other run reuses an arm that other code trained.

    It covers the content of every source file and no path, so moving a file cannot drop it from the sum.
    A run's own arms do not depend on it, and stay readable after any upgrade.
    """
    sources = Path(vitlab.__file__).parent.rglob("*.py")
    return value_sha256([*sorted(map(file_sha256, sources)), *map(version, ("torch", "timm"))])


def shared_folder(store: str, name: str, source: Classifier | Path, splits: Splits, causes: Any) -> Path:
    """Return the shared folder for a step that starts from the model `source`.

    The model is identified by its weights, not by its settings: on a GPU two runs of one arm differ, and an
    arm must start from the same weights as its control.
    """
    if isinstance(source, Path):
        weights: Any = file_sha256(source)
    else:
        weights = weights_sha256(source.network), source.spec.to_primitives()
    images = [split and split.fingerprint for split in (splits.train, splits.val)]
    key = value_sha256([weights, images, causes, training_code_sha256()])
    return user_path(store) / f"{name}-{key[:16]}"


def predictions_name(images: ImageSet) -> str:
    return f"predictions-{images.fingerprint[:16]}.json"


def _is_intact(path: Path) -> bool:
    stated = path.with_name(f"{path.name}.sha256")
    return path.is_file() and stated.is_file() and stated.read_bytes() == file_sha256(path).encode()


@dataclass(frozen=True)
class SharedSteps:
    """A run's own steps, and the folder where other runs may have finished the same ones."""

    own: Steps
    shared: Path | None  # named by a checksum of all that its files depend on

    def finish(self, names: Sequence[str], compute: Callable[[], None]) -> bool:
        """Have `compute` save the files `names` in order, unless that is done here or can be copied.

        Return whether they were copied. Every process must call it.
        """
        if self.own.has(names[-1]):
            return False
        if self.own.from_first(lambda: self._fetch(names)):
            return True
        compute()
        self.own.from_first(lambda: self._share(names))
        return False

    def _fetch(self, names: Sequence[str]) -> bool:
        if self.shared is None or not all(_is_intact(self.shared / name) for name in names):
            return False
        for name in names:
            copy_file(self.shared / name, self.own.path(name))
        return True

    def _share(self, names: Sequence[str]) -> None:
        if self.shared is None:
            return
        for name in names:
            copy_file(self.own.path(name), self.shared / name)
            write_text(self.shared / f"{name}.sha256", file_sha256(self.own.path(name)))
