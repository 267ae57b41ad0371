"""The `dataset` group where it names a user's own classes with `_target_`."""

from collections.abc import Mapping
from typing import Any

from vitlab.config.instantiation import TARGET, instantiate
from vitlab.data.source import MODULE, SPLITS, Source
from vitlab.errors import VitlabError, unknown_name

_BESIDE_SPLITS = ("val_fraction", "classes")


class OwnSource(Source):
    def instantiate(self, part: str, kind: type) -> Any:
        assert self.targets is not None
        return instantiate("dataset" if part == MODULE else f"dataset.{part}", self.targets[part], kind)


def with_own_source(values: Any) -> Any:
    """Return an `OwnSource` for values that name a data module or Datasets, and others unchanged."""
    if not isinstance(values, Mapping):
        return values
    if TARGET in values:  # all the other keys are the data module's arguments
        return OwnSource(str(values[TARGET]), val_fraction=0, targets={MODULE: dict(values)})
    if not (targets := {str(split): values[split] for split in SPLITS if values.get(split)}):
        return values
    for key in values.keys() - {*SPLITS, *_BESIDE_SPLITS}:
        raise VitlabError(f"dataset.{key}: {unknown_name('key', key, (*SPLITS, *_BESIDE_SPLITS))}")
    for split, target in targets.items():
        if not isinstance(target, Mapping) or TARGET not in target:
            raise VitlabError(f"dataset.{split}: needs {TARGET}, the dotted name of a Dataset")
    if not isinstance(values.get("val_fraction", 0), int | float):
        raise VitlabError(f"dataset.val_fraction: must be a number, not {values['val_fraction']!r}")
    settings = {key: values[key] for key in _BESIDE_SPLITS if key in values}
    return OwnSource(str(next(iter(targets.values()))[TARGET]), **settings, targets=targets)
