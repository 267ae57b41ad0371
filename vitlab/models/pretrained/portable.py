"""A sub-network as the plain ViT that other libraries can hold."""

import re

from torch import nn

from vitlab.models.portable.forms import InexpressibleError, PlainViT
from vitlab.spaces.pretrained.architecture import PretrainedArch

_TIMM_NAMES = (
    (r"\.(qkv|proj)\.", r".attn.\1."),
    (r"\.(fc\d)\.", r".mlp.\1."),
    (r"\.scale(\d)$", r".ls\1.gamma"),
    (r"^patch_embed\.", "patch_embed.proj."),
)


def as_plain_vit(network: nn.Module, arch: PretrainedArch) -> PlainViT:
    whole = arch.backbone
    if any(merged for _, merged in arch.tokens):
        raise InexpressibleError(f"token merging ({arch.merge} tokens a block)")
    if arch.heads != whole.heads:
        raise InexpressibleError(f"attention that keeps {arch.heads} of its {whole.heads} heads")
    weights = {}
    for key, tensor in network.state_dict().items():
        for pattern, replacement in _TIMM_NAMES:
            key = re.sub(pattern, replacement, key)
        weights[key] = tensor.cpu()
    is_late = "late_norm" in whole.traits
    return PlainViT(weights, arch.heads, whole.norm_eps, whole.activation, arch.pooling, is_late)
