"""The 19 features of a ViT: their names and the sizes of their matrices."""

import re
from collections.abc import Iterable

from vitlab.errors import VitlabError, unknown_name
from vitlab.spaces.architecture import Architecture
from vitlab.spaces.shapes import BlockShape, block_shapes

FEATURES = (
    *("ep", "ln_ep_in", "ln_ep_out", "q", "k", "v", "qkv", "v_attn", "mhsa_out", "sc_msa_out"),
    *("ln_1_sc_out", "ln_2_sc_out", "m1", "gelu_out", "m2", "sc_mlp_out", "ln_3_sc_out", "e", "ln_e_out"),
)
TRUNK_FEATURES = ("ep", "e", "ln_e_out")  # once a network; the others occur once a block
# In a pre-norm block these names mean one tensor.
SAME_TENSOR = {"ln_1_sc_out": "sc_msa_out", "ln_3_sc_out": "sc_mlp_out"}

Size = tuple[int, int]  # tokens, channels


def _letters(name: str) -> str:
    return re.sub(r"[\s_{}$\\]", "", re.sub("['′’]", "attn", name.lower()))


_SPELLINGS = {_letters(name): name for name in FEATURES}
# As in the paper's Table 1.
_SPELLINGS |= {f"lnn{number}scout": f"ln_{number}_sc_out" for number in (1, 2, 3)}


def parse_features(features: str | Iterable[str]) -> tuple[str, ...]:
    """Return canonical feature names in the network's order, from text such as `MHSA_out+M_1` or a list."""
    names: list[str] = []
    for written in features.split("+") if isinstance(features, str) else map(str, features):
        name = _SPELLINGS.get(_letters(written))
        if name is None:
            raise VitlabError(unknown_name("feature", written.strip(), FEATURES) + ", joined by +")
        if name in names:
            raise VitlabError(f"the feature {name} is listed twice")
        names.append(name)
    if not names:
        raise VitlabError(f"no feature is listed; valid choices: {', '.join(FEATURES)}")
    return tuple(sorted(names, key=FEATURES.index))


def block_feature_size(feature: str, shape: BlockShape) -> Size:
    if feature in ("q", "k", "v", "v_attn"):
        return shape.tokens, shape.attention
    if feature == "qkv":
        return shape.tokens, 3 * shape.attention
    return shape.tokens, shape.hidden if feature in ("m1", "gelu_out") else shape.width


def trunk_feature_size(feature: str, arch: Architecture) -> Size:
    shapes = block_shapes(arch)
    return (
        (shapes[0].tokens - 1, shapes[0].width) if feature == "ep" else (shapes[-1].tokens, shapes[-1].width)
    )


def feature_sizes(feature: str, arch: Architecture) -> set[Size]:
    if feature in TRUNK_FEATURES:
        return {trunk_feature_size(feature, arch)}
    return {block_feature_size(feature, shape) for shape in set(block_shapes(arch))}
