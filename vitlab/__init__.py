"""Rank and search Vision Transformers without training them, and calibrate trained ones.

The names in `__all__` are the public API. Each is imported on first use, since most need torch.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "AutoFormerArch": "spaces.autoformer.architecture",
    "BlockShape": "spaces.shapes",
    "Budget": "spaces.budget",
    "CalibratorModule": "calibration.module",
    "ClosedFormScorer": "proxies.closed_form",
    "Evolution": "search.strategies",
    "FeatureProxy": "proxies.feature_proxy",
    "FAMILY_CHECKS": "tasks.use.family_checks",
    "Family": "spaces.family",
    "Feedback": "models.model_spec",
    "ForwardScorer": "proxies.forward",
    "Geometry": "spaces.architecture",
    "GridSpace": "spaces.grid",
    "Limit": "spaces.budget",
    "MaskedDistillation": "calibration.module",
    "Networks": "models.family",
    "PitArch": "spaces.pit.architecture",
    "Preprocessing": "models.model_spec",
    "ProxyBatch": "proxies.baselines.batch",
    "ProxyModule": "proxies.module",
    "Recipe": "training.recipe",
    "SearchModule": "search.module",
    "Sublayer": "models.sublayers",
    "Supernet": "models.family",
    "TwoPass": "models.two_pass",
    "VitlabError": "errors",
    "build": "tasks.use.api",
    "class_masks": "calibration.masks",
    "count_flops": "spaces.costs",
    "count_macs": "spaces.costs",
    "count_params": "spaces.costs",
    "load": "tasks.use.api",
    "load_space": "benchmarks.space_files",
    "parse_architecture": "spaces.dialects",
    "register_family": "spaces.registry",
    "score": "tasks.use.api",
    "split_geometry": "spaces.architecture",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'vitlab' has no attribute {name!r}")
    return getattr(import_module(f"vitlab.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
