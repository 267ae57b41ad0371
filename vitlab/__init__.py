"""Rank and search Vision Transformers without training them.

The names in `__all__` are the public API. Each is imported on first use, since most need torch.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "AutoFormerArch": "spaces.architecture",
    "ClosedFormScorer": "proxies.closed_form",
    "FeatureProxy": "proxies.feature_proxy",
    "ForwardScorer": "proxies.forward",
    "Geometry": "spaces.architecture",
    "PitArch": "spaces.architecture",
    "ProxyModule": "proxies.module",
    "VitlabError": "errors",
    "count_flops": "spaces.costs",
    "count_macs": "spaces.costs",
    "count_params": "spaces.costs",
    "parse_architecture": "spaces.dialects",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'vitlab' has no attribute {name!r}")
    return getattr(import_module(f"vitlab.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
