"""How the rest of vitlab builds, fills and looks into the networks of the pretrained family."""

from collections.abc import Callable
from dataclasses import replace
from random import Random
from typing import Any

import torch
from torch import nn

from vitlab.errors import VitlabError
from vitlab.models.family import Networks
from vitlab.models.model_spec import Preprocessing
from vitlab.models.portable.forms import PlainViT
from vitlab.models.pretrained.latency import LatencyModel
from vitlab.models.pretrained.network import CutViT
from vitlab.models.pretrained.portable import as_plain_vit
from vitlab.models.pretrained.sources import Source, source_named
from vitlab.spaces.costs import count_macs
from vitlab.spaces.pretrained.architecture import PretrainedArch

TIMED_MEMBERS = 24


def source_of(arch: PretrainedArch) -> Source:
    source = source_named(arch.backbone.name)
    if (source.whole.backbone, source.whole.geometry.patch_size) != (arch.backbone, arch.geometry.patch_size):
        raise VitlabError(
            f"{arch.backbone.name} has the shape {source.whole.backbone.text}, not that in {arch.text}"
        )
    return source


class PretrainedNetworks(Networks):
    features = {  # noqa: RUF012
        "qkv": "qkv",
        "mhsa_out": "proj",
        "m1": "fc1",
        "gelu_out": "act",
        "m2": "fc2",
        "sc_mlp_out": "blocks.*",
    }

    def build(self, arch: PretrainedArch, seed: int) -> CutViT:
        return CutViT(arch)

    def whole(self, name: str) -> PretrainedArch:
        """Return a backbone uncut, at its own size, with ImageNet's number of classes."""
        whole = source_named(name).whole
        return replace(whole, geometry=replace(whole.geometry, num_classes=1000))

    def load_pretrained(self, network: nn.Module, arch: PretrainedArch) -> bool:
        """All but the head, which stays as it was drawn."""
        weights = source_of(arch).cut(arch).state_dict()
        network.load_state_dict({k: v for k, v in weights.items() if not k.startswith("head.")}, strict=False)
        return True

    def cache_key(self, arch: PretrainedArch) -> str:
        return f"{arch.text} {source_of(arch).checksum}"

    def preprocessing(self, arch: PretrainedArch) -> Preprocessing:
        return source_of(arch).preprocessing(arch.geometry.img_size)

    def head_keys(self, arch: PretrainedArch) -> tuple[str, ...]:
        return ("head.",)

    def licence(self, arch: PretrainedArch) -> str | None:
        return source_of(arch).spec.licence

    def portable(self, network: nn.Module, arch: PretrainedArch) -> PlainViT:
        return as_plain_vit(network, arch)

    def latency_predictor(self, space: Any, time: Callable[[Any], float]) -> LatencyModel:
        """A repair to a budget tries hundreds of cuts, which is too many to time."""
        rng, smallest = Random(0), min(space.extremes(), key=count_macs)
        members = [smallest, *(space.draw(rng) for _ in range(TIMED_MEMBERS - 1))]
        return LatencyModel({arch: time(arch) for arch in members})

    def add_drop_path(self, network: Any, rate: float) -> bool:
        for block, own in zip(
            network.blocks, torch.linspace(0, rate, len(network.blocks)).tolist(), strict=True
        ):
            block.drop_path.drop_prob = own
        return True


NETWORKS = PretrainedNetworks()
