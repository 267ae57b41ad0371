"""The settings with which a stored run goes on: always those that it began with.

A release may change a bundled default or add a key, and the same command then composes other values. The
stored ones win. An added key takes its schema's default, which must therefore mean what runs did before.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from vitlab.config.keys import flattened, is_within, override_key
from vitlab.config.tasks import reads

# They do not change a result, or only its rounding and its random draws.
_FREE_KEYS = (
    *("recipe.device_batch_size", "evaluate.batch_size", "classify.batch_size", "proxy.batch_size"),
    *("logger", "calibration.reuse", "trainer.workers", "trainer.profiler", "trainer.log_every_n_steps"),
    *("trainer.enable_progress_bar", "trainer.enable_model_summary"),
)
# A search by hand keeps its state in its sheet, so its rounds may differ in these too.
_FREE_BY_HAND = ("search.evaluations", "search.batch")
_UNSET = "unset"


class Settings(NamedTuple):
    """A run's config, and how the user arrived at it."""

    values: dict[str, Any]
    overrides: Sequence[str] = ()  # as typed
    file_keys: Sequence[str] = ()  # the keys and groups that the user's own config files set

    @property
    def set_keys(self) -> set[str]:
        return {*map(override_key, self.overrides), *self.file_keys}

    @property
    def choices(self) -> set[tuple[str, str]]:
        """Return the typed experiment and groups, and any other key outside a group."""
        typed = {(override_key(item), item.partition("=")[2].strip("'\"")) for item in self.overrides}
        return {(key, value) for key, value in typed if "." not in key and key not in _FREE_KEYS}


class Difference(NamedTuple):
    key: str
    stored: Any
    today: Any
    is_the_users: bool  # otherwise a bundled default has changed

    @property
    def was_stored(self) -> bool:
        return self.stored is not _UNSET

    def __str__(self) -> str:
        return f"{self.key}={self.stored}, not {self.today}"


def differences(stored: Settings, today: Settings) -> Iterator[Difference]:
    """Yield the differences that could change the result, the task's name first."""
    old, new = flattened(stored.values), flattened(today.values)
    set_keys = stored.set_keys | today.set_keys
    sections = [key for key in set_keys if "." in key]  # choosing a group sets none of its keys
    for key in dict.fromkeys(["task.name", *old, *new]):
        values = old.get(key, _UNSET), new.get(key, _UNSET)
        if values[0] != values[1] and _is_binding(key, stored, today) and not _is_empty_group(key, values):
            is_set = key in set_keys or is_within(key, sections)
            is_chosen = key.endswith(".name") and key.removesuffix(".name") in set_keys
            # A stored file never chooses what is imported.
            names_code = key.endswith(("_target_", "proxy.function")) and old.get(key) is not None
            yield Difference(
                key, *values, is_set or is_chosen or names_code or stored.choices != today.choices
            )


def continued_values(stored: Settings, today: Settings) -> dict[str, Any]:
    """Return the stored value of every key that could change the result, and today's of the others."""

    def merged(old: Mapping[str, Any], new: Mapping[str, Any], prefix: str) -> dict[str, Any]:
        values = {}
        for name in {**new, **old}:
            key = prefix + name
            source = old if _is_binding(key, stored, today) else new
            if source is old and all(isinstance(side.get(name), Mapping) for side in (old, new)):
                values[name] = merged(old[name], new[name], f"{key}.")
            elif name in source:
                values[name] = source[name]
        return values

    return merged(stored.values, today.values, "")


def _is_binding(key: str, stored: Settings, today: Settings) -> bool:
    group = key.partition(".")[0]
    if group not in stored.values and not any(is_within(name, [group]) for name in today.set_keys):
        return False  # a later release added the whole group, and the user has left it alone
    free = _FREE_KEYS + _FREE_BY_HAND if today.values["search"].get("sheet") else _FREE_KEYS
    return reads(today.values["task"]["name"], key) and not is_within(key, free)


def _is_empty_group(key: str, values: tuple[Any, Any]) -> bool:
    return "." not in key and {} in values
