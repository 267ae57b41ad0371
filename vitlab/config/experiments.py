"""What the bundled config files say, read without Hydra."""

from pathlib import Path

import yaml

from vitlab.storage.locations import conf_dir

ROOT_CONFIG = "config"


def experiments() -> dict[str, str]:
    """Return each bundled experiment's description, which is the comment under its package line."""
    return {path.stem: _text(path).splitlines()[1].removeprefix("# ") for path in _experiment_files()}


def experiment_tasks() -> dict[str, str]:
    """Return each bundled experiment's task."""
    return {path.stem: _choices(path)["override /task"] for path in _experiment_files()}


def default_choices() -> dict[str, str]:
    """Return the option that each group has unless another is chosen."""
    return _choices(conf_dir() / f"{ROOT_CONFIG}.yaml")


def is_bundled(group: str, option: object) -> bool:
    return (conf_dir() / group / f"{option}.yaml").is_file()


def _experiment_files() -> list[Path]:
    return sorted((conf_dir() / "experiment").glob("*.yaml"))


def _choices(path: Path) -> dict[str, str]:
    entries = (entry for entry in yaml.safe_load(_text(path))["defaults"] if isinstance(entry, dict))
    return {group: option for entry in entries for group, option in entry.items()}


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8")
