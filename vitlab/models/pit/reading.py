"""PiT networks from state dicts with timm's or the authors' names."""

import re
from collections.abc import Mapping
from itertools import product

from torch import Tensor

from vitlab.errors import VitlabError
from vitlab.models.family import Imported
from vitlab.models.timm_networks import recorded_name
from vitlab.models.weight_files import Weights, simplest_ratio
from vitlab.spaces.architecture import Geometry
from vitlab.spaces.pit.architecture import PIT_STAGES, PitArch

FIRST_KEY = "patch_embed.conv.weight"
# Shapes give only the product of base_dim and heads. The error offers the `pit` space's factors, and timm's.
_KNOWN = [*product((16, 24, 32, 40), product((2, 4, 8), repeat=3)), (48, (2, 4, 8)), (48, (3, 6, 12))]


def is_pit(stored: Weights) -> bool:
    """Return whether the file has PiT's keys. One that names its timm model is read as that model."""
    has_keys = FIRST_KEY in stored.tensors and any(key.startswith("transformers.") for key in stored.tensors)
    return has_keys and recorded_name(stored.record) is None


def read_pit(stored: Weights, stated: PitArch | None) -> Imported:
    # The authors keep a pooling layer apart from the stage that follows it, and timm does not.
    tensors = {
        re.sub(r"^pools\.(\d)\.", lambda found: f"transformers.{int(found[1]) + 1}.pool.", key): tensor
        for key, tensor in stored.tensors.items()
    }
    return Imported(_architecture(tensors, stated), tensors)


def _architecture(tensors: Mapping[str, Tensor], stated: PitArch | None) -> PitArch:
    """Return the architecture. No shape shows the number of heads, so `stated` must give it."""
    try:
        patch, side = tensors[FIRST_KEY].shape[-1], tensors["pos_embed"].shape[-1]
        stages = [f"transformers.{stage}.blocks." for stage in range(PIT_STAGES)]
        widths = [len(tensors[f"{stage}0.norm1.weight"]) for stage in stages]
        depths = tuple(len({key.split(".")[3] for key in tensors if key.startswith(s)}) for s in stages)
        ratio = simplest_ratio(widths[-1], len(tensors[f"{stages[-1]}0.mlp.fc1.weight"]))
        geometry = Geometry((side - 1) * (patch // 2) + patch, patch, len(tensors["head.weight"]))
    except KeyError as error:
        raise VitlabError(f"is no whole PiT checkpoint: it lacks {error.args[0]}") from error
    except (IndexError, TypeError) as error:
        raise VitlabError("is no PiT checkpoint: its tensors have other shapes") from error
    if "head_dist.weight" in tensors:
        raise VitlabError("is a distilled PiT; give its timm name as backbone.name")
    if stated is not None:
        if list(stated.widths) != widths or stated.depths != depths:
            raise VitlabError(
                f"has stages of widths {widths} and depths {list(depths)}, unlike {stated.text}"
            )
        return PitArch(stated.base_dim, depths, stated.num_heads, stated.mlp_ratio, geometry)
    fitting = [(base, heads) for base, heads in _KNOWN if [base * count for count in heads] == widths]
    readings = [PitArch(base, depths, heads, ratio, geometry) for base, heads in fitting]
    choices = f", such as {' or '.join(f'arch={arch.text}' for arch in readings)}" if readings else ""
    raise VitlabError(
        "is a PiT, whose number of heads does not follow from its shapes; "
        f"give its timm name as backbone.name, or its architecture{choices or ' as arch'}"
    )
