"""What is asked of Hydra: plain values, a sweep's other jobs, and the experiments on offer."""

from collections.abc import Sequence
from typing import Any

import hydra
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig, OmegaConf

from vitlab.storage.locations import conf_dir

ROOT_CONFIG = "config"


def share_config_store() -> None:
    """Hydra copies its store of schemas for each group that it lists, which is most of `--help`'s time.

    The store hands out copies anyway, so one serves all.
    """
    store: Any = ConfigStore.instance()
    store.__deepcopy__ = _itself


def _itself(memo: object) -> ConfigStore:
    return ConfigStore.instance()


def plain_values(composed: DictConfig) -> dict[str, Any]:
    values = OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)
    assert isinstance(values, dict)
    return {str(key): value for key, value in values.items()}


def sweep_values(overrides: Sequence[str]) -> list[dict[str, Any]]:
    """The config of every job of a grid sweep. Call it inside a Hydra job."""
    parsed = OverridesParser.create().parse_overrides(list(overrides))
    if any(override.is_interval_sweep() for override in parsed):
        return []  # another sweeper chooses these jobs as it goes
    (jobs,) = BasicSweeper.split_arguments(parsed, None)
    return [plain_values(hydra.compose(ROOT_CONFIG, job)) for job in jobs]


def experiments() -> dict[str, str]:
    """Each bundled experiment with its description: the comment under its package line."""
    paths = sorted((conf_dir() / "experiment").glob("*.yaml"))
    return {path.stem: path.read_text(encoding="utf-8").splitlines()[1].removeprefix("# ") for path in paths}
