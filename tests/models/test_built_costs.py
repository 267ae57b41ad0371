"""The cost formulas against networks that are really built and run."""

from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from tests.proxies.miniatures import images
from vitlab import build
from vitlab.models.autoformer.modules import AutoFormer
from vitlab.spaces.architecture import Geometry
from vitlab.spaces.autoformer.architecture import AutoFormerArch
from vitlab.spaces.costs import count_flops, count_macs, count_params
from vitlab.spaces.pit.architecture import PitArch

geometries = st.builds(Geometry, st.integers(8, 26), st.sampled_from([4, 6, 8]), st.integers(1, 12))
ratios = st.sampled_from([0.5, 1, 8 / 3, 3.5])
autoformers = st.builds(
    lambda width, blocks, geometry: AutoFormerArch(width, *zip(*blocks, strict=True), geometry),
    st.integers(2, 70),
    st.lists(st.tuples(st.integers(1, 3), ratios), min_size=1, max_size=3),
    geometries,
)
pits = st.builds(
    PitArch,
    st.integers(2, 9),
    st.tuples(*[st.integers(1, 2)] * 3),
    st.lists(st.sampled_from([1, 2, 4]), min_size=3, max_size=3).map(sorted),
    ratios,
    geometries,
)


def parameters(network):
    return sum(parameter.numel() for parameter in network.parameters())


def counted_macs(network, geometry):
    # The counter does not see inside the CPU's fused attention.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        assert network.eval()(images(geometry=geometry)).shape == (1, geometry.num_classes)
    return counter.get_total_flops() // 2


@given(autoformers)
def test_autoformer_parameters(arch):
    assert count_params(arch) == parameters(AutoFormer(arch))


@given(autoformers)
def test_autoformer_macs(arch):
    """Counted from the tensors, since fused attention does some extra work in exchange for speed."""
    network, tokens = AutoFormer(arch), (arch.geometry.img_size // arch.geometry.patch_size) ** 2 + 1
    expected = (tokens - 1) * network.patch_embed_super["proj"].weight.numel() + network.head.weight.numel()
    for block, heads in zip(network.blocks, arch.num_heads, strict=True):
        expected += 2 * heads * tokens * tokens * 64
        for name, matrix in block.named_parameters():
            if matrix.dim() == 2:
                expected += tokens * matrix.numel() * (heads if "table" in name else 1)
    assert count_macs(arch) == expected


@settings(max_examples=20)
@given(pits)
def test_pit_parameters_and_macs(arch):
    network = build(arch)
    assert count_params(arch) == parameters(network)
    assert count_macs(arch) == count_flops(arch) == counted_macs(network, arch.geometry)


def test_the_published_pit():
    network = build(PitArch(32, (2, 6, 4), (2, 4, 8), 4))
    assert parameters(network) == 4_847_272
    assert network.pos_embed.shape == (1, 64, 27, 27)
    assert network.cls_token.shape == (1, 1, 64)
