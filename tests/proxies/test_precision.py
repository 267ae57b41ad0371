import pytest
import torch

from tests.proxies.miniatures import AUTOFORMERS, FAMILIES, autoformer, proxy_of, trained
from vitlab.errors import VitlabError
from vitlab.models import products
from vitlab.proxies.feature_proxy import FeatureProxy
from vitlab.proxies.forward import ForwardScorer
from vitlab.proxies.measures import measure
from vitlab.spaces.architecture import Geometry

LARGE = autoformer(24, (1, 2), (2, 3), Geometry(28, 2, 5))
FAST, SLOW = {"blas": 2, "bfloat16": 1}, {"blas": 2, "bfloat16": 2}


def resolved(proxy=None, arch=LARGE, device="cpu", **options):
    scorer = ForwardScorer(proxy or FeatureProxy(), precision="auto", **options)
    scorer.prepare([arch])
    return scorer.precision_on(device)


def test_auto_is_bfloat16_only_where_it_is_fast_and_known_to_rank_alike(monkeypatch):
    monkeypatch.setattr(products, "product_seconds", lambda: FAST)
    assert resolved() == resolved(FeatureProxy(features="m1", u=8)) == "bf16-mixed"
    others = [
        resolved(FeatureProxy("min_eigen", u=2)),
        resolved(FeatureProxy(estimator="histogram")),
        resolved(FeatureProxy(features="qkv")),
        resolved(FeatureProxy(axis="embedding")),
        resolved(FeatureProxy(features="m1+ln_ep_out")),
        resolved(companions=[FeatureProxy("min_eigen", u=2)]),
        resolved(supernet=trained(LARGE)),
        resolved(arch=AUTOFORMERS[0]),
        resolved(arch=FAMILIES["pit"][0]),
        resolved(device="cuda"),
    ]
    assert set(others) == {"32-true"}
    monkeypatch.setattr(products, "product_seconds", lambda: SLOW)
    assert resolved() == "32-true"


@pytest.mark.parametrize("archs", [*FAMILIES.values(), [LARGE]], ids=[*FAMILIES, "large"])
def test_bfloat16_rounds_a_score_and_no_more(archs):
    exact, mixed = (ForwardScorer(FeatureProxy(), precision=own)(archs) for own in ("32-true", "bf16-mixed"))
    assert mixed != exact
    assert mixed == pytest.approx(exact, rel=1e-3)


@pytest.mark.parametrize("kind", ["softmax", "abs", "histogram", "min_eigen"])
@pytest.mark.parametrize("axis", ["token", "embedding"])
def test_statistics_keep_32_bits_under_autocast(kind, axis):
    feature = torch.randn(2, 30, 40, generator=torch.Generator().manual_seed(0)).bfloat16()
    with torch.autocast("cpu"):
        found = measure(feature, axis, kind, [1, 5])
    assert torch.equal(found, measure(feature.float(), axis, kind, [1, 5]))


def test_the_cache_keeps_the_precisions_apart(tmp_path):
    def scorer(precision):
        made = ForwardScorer(proxy_of("m1"), cache_dir=tmp_path, precision=precision)
        made.prepare(AUTOFORMERS)
        return made

    mixed = scorer("bf16-mixed")(AUTOFORMERS)
    assert not scorer("32-true").cached(AUTOFORMERS)
    assert scorer("32-true")(AUTOFORMERS) != mixed
    assert scorer("bf16-mixed").cached(AUTOFORMERS) == dict(zip(AUTOFORMERS, mixed, strict=True))


def test_an_unknown_precision_lists_the_valid_ones():
    with pytest.raises(VitlabError, match="auto, 32-true, bf16-mixed"):
        ForwardScorer(FeatureProxy(), precision="fp8")
