"""The two families that have AutoFormer's genes."""

from functools import partial

from vitlab.spaces.autoformer import formats
from vitlab.spaces.autoformer.architecture import AutoFormerArch, VitBenchArch, as_family
from vitlab.spaces.autoformer.space_fields import read_space
from vitlab.spaces.family import Dialect, Family


def _family(kind: type[AutoFormerArch], trained_targets: tuple[str, ...] = ()) -> Family:
    return Family(
        kind.family,
        partial(formats.from_line, kind),
        "vitlab.models.autoformer.family",
        example=f"{kind.family}:d192:h3-4:r3.5-4",
        space=partial(read_space, kind),
        block_costs=kind.block_costs,
        dialect=Dialect(
            "embed_dim",
            partial(formats.from_fields, kind),
            formats.to_fields,
            formats.FORMS,
            formats.from_tuple,
        ),
        adopt=partial(as_family, family=kind.family),
        trained_targets=trained_targets,
    )


AUTOFORMER = _family(AutoFormerArch)
VITBENCH = _family(
    VitBenchArch,
    tuple(f"{data}_{recipe}_acc" for data in ("c100", "flower", "chaoyang") for recipe in ("base", "kd")),
)
