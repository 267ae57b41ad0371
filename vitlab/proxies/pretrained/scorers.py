"""Two scores of a sub-network that need no training: a ridge probe, and agreement with an uncut model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from vitlab.errors import VitlabError
from vitlab.models.pretrained.networks import source_of
from vitlab.proxies.pretrained.features import SharedFeatures, trunk_of
from vitlab.proxies.ridge import fit_labels
from vitlab.spaces.pretrained.architecture import PretrainedArch

_SETS_AT_ONCE = 8


def _by_trunk(archs: Sequence[PretrainedArch]) -> list[list[PretrainedArch]]:
    """Each group starts with its deepest member, whose pass serves the others."""
    ordered = sorted(archs, key=lambda arch: (trunk_of(arch), -arch.depth))
    return [list(group) for _, group in groupby(ordered, trunk_of)]


class _FeatureScorer(ABC):
    """A scorer for `ProxyModule` and `SearchModule`. Larger is better."""

    def __init__(self, features: SharedFeatures, *, head_only: bool) -> None:
        self.features, self._read = features, features.of_head if head_only else features.of_blocks

    def prepare(self, archs: Sequence[Any]) -> None:
        for arch in archs:
            if not isinstance(arch, PretrainedArch):
                raise VitlabError(
                    f"{self} needs pretrained weights, and {arch.text} has none; use supernet=pretrained"
                )

    def cached(self, archs: Sequence[Any], device: torch.device | str = "cpu") -> Mapping[Any, Any]:
        return {}

    def chunks(self, archs: Sequence[Any], device: torch.device, shards: int) -> list[list[Any]]:
        return _by_trunk(archs)

    def __call__(self, archs: Sequence[Any], device: torch.device | str = "cpu") -> list[float]:
        self.prepare(archs)
        scores: dict[PretrainedArch, float] = {}
        for group in _by_trunk(archs):
            found = {arch: self._read(arch, torch.device(device)) for arch in group}
            scores |= {arch: float("nan") for arch in group if not found[arch].isfinite().all()}
            scores |= self._scores({arch: found[arch] for arch in group if arch not in scores})
        return [scores[arch] for arch in archs]

    @abstractmethod
    def _scores(self, features: dict[PretrainedArch, Tensor]) -> dict[PretrainedArch, float]: ...


class ProbeScorer(_FeatureScorer):
    """The share of the labels' variance that a ridge head explains, on images left out one at a time."""

    def __init__(self, features: SharedFeatures, *, head_only: bool = False) -> None:
        """`head_only` is for networks that will not be fine-tuned."""
        super().__init__(features, head_only=head_only)
        self.labels = torch.tensor(features.cutter.sample.images.labels).unique(return_inverse=True)[1]
        self.classes = int(self.labels.max()) + 1
        if self.classes < 2:
            raise VitlabError(
                "proxy=probe needs labelled images of two classes or more; proxy=entropy needs none"
            )

    def __str__(self) -> str:
        return f"a ridge probe on {len(self.labels):,} training images"

    def _scores(self, features: dict[PretrainedArch, Tensor]) -> dict[PretrainedArch, float]:
        scores: dict[PretrainedArch, float] = {}

        def width(arch: PretrainedArch) -> int:
            return features[arch].shape[1]

        for _, group in groupby(sorted(features, key=width), width):
            archs = list(group)
            for start in range(0, len(archs), _SETS_AT_ONCE):
                stacked = torch.stack([features[arch] for arch in archs[start : start + _SETS_AT_ONCE]])
                errors = fit_labels(stacked, self.labels.to(stacked.device), self.classes).error
                scores |= dict(
                    zip(archs[start:], (1 - errors / (1 - 1 / self.classes)).tolist(), strict=False)
                )
        return scores


class AgreementScorer(_FeatureScorer):
    """Minus the divergence of a sub-network's own head from the uncut `reference`. It needs no labels."""

    def __init__(self, features: SharedFeatures, reference: PretrainedArch) -> None:
        super().__init__(features, head_only=True)
        self.reference = reference
        self._wanted: Tensor | None = None

    def __str__(self) -> str:
        images = len(self.features.cutter.sample.images)
        return f"agreement with the uncut {self.reference.backbone.short_name} on {images:,} images"

    def _scores(self, features: dict[PretrainedArch, Tensor]) -> dict[PretrainedArch, float]:
        scores = {}
        for arch, found in features.items():
            if self._wanted is None:
                self._wanted = _log_shares(self.reference, self._read(self.reference, found.device))
            divergence = F.kl_div(
                _log_shares(arch, found), self._wanted, reduction="batchmean", log_target=True
            )
            scores[arch] = -float(divergence)
        return scores


def _log_shares(arch: PretrainedArch, features: Tensor) -> Tensor:
    weights = source_of(arch).weights
    return F.linear(
        features, *(weights[f"head.{name}"].to(features) for name in ("weight", "bias"))
    ).log_softmax(1)
