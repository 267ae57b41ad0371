import math
from itertools import permutations

import pytest

from tests.proxies import reference
from tests.proxies.miniatures import AUTOFORMERS, PITS, autoformer, images, proxy_of
from vitlab import build
from vitlab.errors import VitlabError
from vitlab.models.autoformer.modules import AutoFormer
from vitlab.proxies.closed_form import ClosedFormScorer
from vitlab.proxies.feature_proxy import FeatureProxy
from vitlab.proxies.forward import ForwardScorer
from vitlab.spaces.autoformer.architecture import AutoFormerArch


@pytest.mark.parametrize("arch", [*AUTOFORMERS[:2], *PITS[:2]], ids=lambda arch: arch.text)
def test_it_follows_the_sizes_of_the_real_features(arch):
    if arch.family == "pit":
        _, features = reference.pit(build(arch), images()[0])
    else:
        _, features = reference.autoformer(AutoFormer(arch).state_dict(), arch, images()[0])
    for name in reference.FEATURES:
        for axis in reference.AXES:
            sizes = [matrix.shape if axis == "token" else matrix.T.shape for matrix in features[name]]
            entropy = sum(variables * math.log(length) for variables, length in sizes)
            for u in (1, 4):
                assert ClosedFormScorer(proxy_of(name, axis, u=u))([arch]) == pytest.approx([entropy]), name
            assert ClosedFormScorer(proxy_of(name, axis, "min_eigen"))([arch]) == [sum(n for n, _ in sizes)]


def test_the_default_proxy_at_full_size():
    expected = 197 * (4 * math.log(192) + math.log(672) + math.log(768))
    arch = AutoFormerArch(192, (3, 4), (3.5, 4))
    assert ClosedFormScorer(FeatureProxy())([arch]) == pytest.approx([expected], rel=1e-12)


@pytest.mark.parametrize(("archs", "gap"), [(AUTOFORMERS, 0.005), (PITS, 0.1)], ids=["autoformer", "pit"])
@pytest.mark.parametrize("axis", reference.AXES)
def test_the_forward_pass_lies_just_below(archs, gap, axis):
    proxy = FeatureProxy(axis=axis)
    for forward, limit in zip(ForwardScorer(proxy)(archs), ClosedFormScorer(proxy)(archs), strict=True):
        assert (1 - gap) * limit < forward < limit
    proxy = proxy_of("ep+qkv+m1+e", axis, "min_eigen")
    assert ForwardScorer(proxy)(archs) == ClosedFormScorer(proxy)(archs)


def test_reordered_blocks_tie_exactly():
    archs = [autoformer(216, (3,) * 5, ratios) for ratios in permutations((1, 2.7, 3, 3.5, 4))]
    assert len(set(ClosedFormScorer(FeatureProxy())(archs))) == 1


@pytest.mark.parametrize(("kind", "u"), [("abs", 1), ("histogram", 1), ("min_eigen", 2)])
def test_other_proxies_have_none(kind, u):
    with pytest.raises(VitlabError, match="no closed form"):
        ClosedFormScorer(proxy_of("m1", kind=kind, u=u))
