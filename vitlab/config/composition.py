"""What is asked of Hydra: a job's plain values, what the user's own files set, and a sweep's jobs."""

from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import hydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig, OmegaConf

from vitlab.config.continuing import Settings
from vitlab.config.experiments import ROOT_CONFIG, default_choices, is_bundled
from vitlab.config.keys import flattened
from vitlab.config.tasks import TASKS, reads
from vitlab.storage.locations import conf_dir


def plain_values(config: DictConfig) -> dict[str, Any]:
    values = {str(key): config[key] for key in config if key != "hydra"}
    return {
        key: OmegaConf.to_container(value, resolve=True, throw_on_missing=True)
        if OmegaConf.is_config(value)
        else value
        for key, value in values.items()
    }


def composed_job(config: DictConfig, settings: Any) -> Settings:
    """Return a job's values, and how the user set them.

    `settings` are Hydra's own. Call it while Hydra runs.
    """
    values, overrides = plain_values(config), OmegaConf.to_container(settings.overrides.task)
    return Settings(values, list(map(str, overrides or ())), _file_keys(values, settings))


def sweep_jobs(config_name: str, overrides: Sequence[str]) -> list[Settings]:
    """Return every job of a grid sweep. Call it while Hydra runs."""
    axes = {}
    for override in OverridesParser.create().parse_overrides(list(overrides)):
        if override.is_interval_sweep():
            return []  # another sweeper chooses these jobs as it goes
        key = override.get_key_element()
        if override.is_sweep_override():
            axes[key] = [f"{key}={value}" for value in override.sweep_string_iterator()]
        else:
            axes[key] = [str(override.input_line)]
    configs = (
        hydra.compose(config_name, list(job), return_hydra_config=True) for job in product(*axes.values())
    )
    return [composed_job(config, config.hydra) for config in configs]


def written_keys(settings: Any) -> list[str]:
    """Return the keys that have a value in the text of the user's own config files.

    `settings` are Hydra's own. A run's config.yaml has every key and no defaults list, and gives none.
    """
    sources = {source.provider: source.path for source in settings.runtime.config_sources}
    folders = [
        Path(source.path)
        for source in settings.runtime.config_sources
        if source.schema == "file" and source.provider != "main"
    ]
    files = [
        (folder / group / f"{option}.yaml", group)
        for group, chosen in settings.runtime.choices.items()
        for option in (chosen if OmegaConf.is_list(chosen) else [chosen])
        for folder in folders
        if not group.startswith("hydra/") and not is_bundled(group, option)
    ]
    if (main := Path(sources["main"])).resolve() != conf_dir().resolve():
        primary = main / f"{settings.job.config_name.removesuffix('.yaml')}.yaml"
        if primary.is_file() and "defaults" in OmegaConf.load(primary):
            files.append((primary, ""))
    return sorted({key for file, group in files for key in _keys_in(file, group)})


def _keys_in(file: Path, group: str) -> Iterator[str]:
    """Yield the keys of a config file, and of the files beside it that its defaults list names."""
    if not file.is_file():
        return
    values: Any = OmegaConf.to_container(OmegaConf.load(file))
    if not isinstance(values, dict):
        return
    for entry in values.pop("defaults", ()):
        if isinstance(entry, str):
            yield from _keys_in(file.parent / f"{entry.lstrip('/')}.yaml", group)
    is_global = not group or "@package _global_" in file.read_text(encoding="utf-8")
    keys = flattened(values if is_global else {group: values})
    yield from (key for key, value in keys.items() if value is not None)


def _file_keys(values: dict[str, Any], settings: Any) -> list[str]:
    """Return the keys and groups that differ from what the bundled files alone would give."""
    sources = {source.provider: source.path for source in settings.runtime.config_sources}
    if Path(sources["main"]).resolve() != conf_dir().resolve():  # --config-path: every file is the user's
        task = flattened(values).get("task.name")
        return [key for key in flattened(values) if task in TASKS and reads(str(task), key)]
    if sources.keys() <= {"hydra", "main", "schema"}:
        return []
    choices = {
        group: option
        for group, option in settings.runtime.choices.items()
        if not group.startswith("hydra/") and option is not None
    }
    bundled = {group: option for group, option in choices.items() if is_bundled(group, option)}
    defaults = default_choices()
    overrides = [
        f"{group if group in defaults else '+' + group}={option}" for group, option in bundled.items()
    ]
    plain: Any = OmegaConf.to_container(hydra.compose(ROOT_CONFIG, overrides), resolve=True)
    baseline = flattened(plain)
    keys = [key for key, value in flattened(values).items() if key not in baseline or baseline[key] != value]
    if is_bundled("experiment", choices.get("experiment")):  # it made the choices that were not typed
        return keys
    return keys + [group for group, option in choices.items() if option != defaults.get(group, option)]
