"""Rank and search Vision Transformers without training them.

The names in `__all__` are the public API. Each is imported on first use, since most need torch.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "AutoFormerArch": "spaces.architecture",
    "Budget": "spaces.budget",
    "ClosedFormScorer": "proxies.closed_form",
    "Evolution": "search.strategies",
    "FeatureProxy": "proxies.feature_proxy",
    "ForwardScorer": "proxies.forward",
    "Geometry": "spaces.architecture",
    "Limit": "spaces.budget",
    "PitArch": "spaces.architecture",
    "ProxyModule": "proxies.module",
    "SearchModule": "search.module",
    "VitlabError": "errors",
    "build": "tasks.api",
    "count_flops": "spaces.costs",
    "count_macs": "spaces.costs",
    "count_params": "spaces.costs",
    "load": "tasks.api",
    "load_space": "benchmarks.space_files",
    "parse_architecture": "spaces.dialects",
    "score": "tasks.api",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'vitlab' has no attribute {name!r}")
    return getattr(import_module(f"vitlab.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
