"""Which images to use. Free of heavy imports, so that a config can be checked at once."""

from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from vitlab.errors import VitlabError, unknown_name

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)

GENERATED_NAMES = ("gaussian", "shapes")
STORED_NAMES = ("folder", "imagenet", "imagenet_c", "cifar10", "cifar100", "flowers", "chaoyang")
SOURCE_NAMES = GENERATED_NAMES + STORED_NAMES
LABEL_MODES = ("folders", "outer", "inner")  # any other value of `labels` names tables
MODULE = "module"  # in `Source.targets`, where it names a LightningDataModule


@dataclass(frozen=True)
class Source:
    """The `dataset` config group. Nothing is read until a split is opened."""

    name: str
    root: str | None = None
    val_fraction: float = 0.1
    skip_unreadable: bool = False
    corruption: str | None = None
    severity: int | None = None
    labels: tuple[str, ...] | str | None = None
    image_column: str | None = None
    label_column: str | None = None
    classes: tuple[str, ...] | str | None = None
    bit_depth: int | None = None
    # The `_target_` configs of a user's own classes: a Dataset for each split, or one under MODULE.
    targets: dict[str, Any] | None = field(default=None, hash=False)

    @property
    def is_data_module(self) -> bool:
        return MODULE in (self.targets or {})

    def instantiate(self, part: str, kind: type) -> Any:
        """Return the object that `targets[part]` names. The config's subclass does that, with Hydra."""
        raise VitlabError("dataset.targets is no key; name your class as dataset._target_ or dataset.train")

    @property
    def corruption_in_words(self) -> str:
        """Return the corruption and its severity, if any, as text to append to the data set's name."""
        return f" ({self.corruption}, severity {self.severity})" if self.corruption else ""

    def __post_init__(self) -> None:
        if self.name not in SOURCE_NAMES and not self.targets:
            raise VitlabError(f"dataset.name: {unknown_name('data set', self.name, SOURCE_NAMES)}")
        if self.root is not None and self.name in GENERATED_NAMES:
            raise VitlabError(
                f"dataset.root: {self.name} images are generated, so {self.root!r} would not be read; "
                f"data sets with a root: {', '.join(STORED_NAMES)}"
            )
        if self.root == "":
            raise VitlabError("dataset.root: is empty; give a folder or an archive")
        if not 0 <= self.val_fraction < 1:
            raise VitlabError(
                f"dataset.val_fraction: must be at least 0 and below 1, not {self.val_fraction}"
            )
        for key in ("corruption", "severity"):
            if getattr(self, key) is not None and self.name != "imagenet_c":
                raise VitlabError(f"dataset.{key}: applies to dataset=imagenet_c only, not to {self.name}")
        for key in ("labels", "image_column", "label_column"):
            if getattr(self, key) is not None and self.name != "folder":
                raise VitlabError(f"dataset.{key}: applies to dataset=folder only, not to {self.name}")
        if self.bit_depth is not None and self.bit_depth not in range(8, 17):
            raise VitlabError(f"dataset.bit_depth: must be from 8 to 16, not {self.bit_depth}")
        if self.severity is not None and self.severity not in range(1, 6):
            raise VitlabError(f"dataset.severity: must be 1, 2, 3, 4 or 5, not {self.severity}")
