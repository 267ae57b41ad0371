"""Hypothesis strategies for architectures."""

from hypothesis import strategies as st

from vitlab.spaces.architecture import IMAGENET, Geometry
from vitlab.spaces.autoformer.architecture import AutoFormerArch
from vitlab.spaces.pit.architecture import PitArch

ratios = st.sampled_from([0.5, 2, 3, 3.5, 4, 8 / 3])
geometries = st.sampled_from([IMAGENET, Geometry(32, 4, 10), Geometry(num_classes=100)])


@st.composite
def autoformers(draw, geometry=geometries):
    heads, mlp = zip(
        *draw(st.lists(st.tuples(st.integers(1, 12), ratios), min_size=1, max_size=16)), strict=True
    )
    return AutoFormerArch(draw(st.integers(8, 1024)), heads, mlp, draw(geometry))


def pits(geometry=geometries):
    heads = st.lists(st.sampled_from([2, 4, 8]), min_size=3, max_size=3).map(sorted)
    return st.builds(
        PitArch, st.integers(8, 64), st.tuples(*[st.integers(1, 8)] * 3), heads, ratios, geometry
    )


architectures = autoformers() | pits()
