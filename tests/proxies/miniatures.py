"""Networks small enough to run by the hundred."""

from itertools import product

import torch

from vitlab.models.autoformer.modules import AutoFormer
from vitlab.proxies.feature_proxy import FeatureProxy
from vitlab.spaces.architecture import Geometry
from vitlab.spaces.autoformer.architecture import AutoFormerArch
from vitlab.spaces.pit.architecture import PitArch

GEOMETRY = Geometry(20, 4, 5)  # 26 tokens in AutoFormer; 82, 26 and 10 in PiT


def autoformer(width, heads, ratios, geometry=GEOMETRY):
    return AutoFormerArch(width, heads, ratios, geometry)


SUPERNET = autoformer(40, (2, 2, 2), (3, 3, 3))
# Among them are shared prefixes, a network that is another's beginning, and like blocks after unlike ones.
AUTOFORMERS = [
    autoformer(24, (1, 2, 1), (2, 1.5, 3)),
    autoformer(32, (2, 1), (2.7, 2)),
    autoformer(24, (1, 2), (2, 1.5)),
    autoformer(24, (2, 2, 1), (2, 1.5, 3)),
    autoformer(24, (1, 2, 1), (3, 1.5, 3)),
    autoformer(24, (1, 2, 2), (2, 1.5, 3)),
    autoformer(32, (2,), (2.7,)),
]
PITS = [
    PitArch(8, (1, 2, 1), (1, 2, 4), 2, GEOMETRY),
    PitArch(6, (2, 1, 1), (2, 2, 4), 1.5, GEOMETRY),
    PitArch(8, (1, 1, 1), (1, 2, 4), 2, GEOMETRY),
    PitArch(8, (1, 2, 1), (2, 2, 4), 2, GEOMETRY),
    PitArch(8, (1, 2, 1), (1, 2, 2), 2, GEOMETRY),
    PitArch(4, (1, 1, 1), (2, 4, 8), 2, GEOMETRY),  # the third's widths, with other heads
]
FAMILIES = {"autoformer": AUTOFORMERS, "pit": PITS}


def many_autoformers():
    """Enough to fill several chunks."""
    return [
        autoformer(width, (1, heads), (first, second))
        for width, heads, first, second in product((8, 12, 16, 20, 24), (1, 2), (1, 2, 3, 4), (1, 2, 3, 4))
    ]


def images(count=1, geometry=GEOMETRY, seed=0):
    size = geometry.img_size
    return torch.randn(count, 3, size, size, generator=torch.Generator().manual_seed(seed))


def trained(arch=SUPERNET, seed=0):
    """A network in which every tensor matters: no bias is 0, no gain is 1, and attention is not uniform."""
    network, generator = AutoFormer(arch).eval(), torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for name, parameter in network.named_parameters():
            spread = 0.4 if "table" in name else 0.12
            parameter.add_(spread * torch.randn(parameter.shape, generator=generator))
    return network


def proxy_of(features, axis="token", kind="softmax", u=1):
    if kind == "min_eigen":
        return FeatureProxy("min_eigen", features, axis, u)
    return FeatureProxy("entropy", features, axis, u, kind)
