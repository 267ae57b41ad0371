import pytest

from tests.proxies.miniatures import AUTOFORMERS, PITS, autoformer, images, proxy_of, trained
from tests.proxies.node_counts import count_nodes
from vitlab.proxies.forward import ForwardScorer
from vitlab.spaces.architecture import Geometry

PROXY = proxy_of("mhsa_out+m1+m2", kind="abs")
ARCHS = AUTOFORMERS[:3]


def cached(folder, proxy=PROXY, archs=ARCHS, **options):
    scorer = ForwardScorer(proxy, cache_dir=folder, **options)
    scorer.prepare(archs)
    found = scorer.cached(archs)
    assert scorer.engine is None, "reading the cache must build no network"
    return found


def computed(folder, proxy=PROXY, archs=ARCHS, **options):
    return dict(zip(archs, ForwardScorer(proxy, cache_dir=folder, **options)(archs), strict=True))


@pytest.mark.parametrize("archs", [AUTOFORMERS, PITS], ids=["autoformer", "pit"])
def test_cached_scores_are_the_computed_ones(tmp_path, archs):
    assert cached(tmp_path, archs=archs) == {}
    scores = computed(tmp_path, archs=archs[2:4])
    assert scores == computed(None, archs=archs[2:4])
    assert cached(tmp_path, archs=archs, batch_size=7, prefix_bytes=10**6) == scores


def test_companions_are_served_from_one_pass(tmp_path, monkeypatch):
    nodes_run = count_nodes(monkeypatch)
    companions = [proxy_of("qkv+m1", "embedding"), proxy_of("m1", kind="min_eigen", u=3), proxy_of("m2", u=4)]
    single, shared = ForwardScorer(PROXY), ForwardScorer(PROXY, companions=companions, cache_dir=tmp_path)
    assert shared(ARCHS) == pytest.approx(single(ARCHS), rel=1e-6)
    assert nodes_run(shared) == nodes_run(single) > 0
    for proxy in (*companions, proxy_of("m1+m2", kind="abs")):
        assert cached(tmp_path, proxy) == pytest.approx(computed(None, proxy), rel=1e-6)


def test_a_companion_whose_u_is_too_large_is_dropped(tmp_path):
    companion = proxy_of("m1", u=27)
    assert computed(tmp_path, companions=[companion]) == computed(None)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        pytest.param(dict, lambda: {"seed": 1}, id="seed"),
        pytest.param(dict, lambda: {"images": images(2, seed=1)}, id="images"),
        pytest.param(dict, lambda: {"images": images(2)[:1]}, id="fewer images"),
        pytest.param(dict, lambda: {"supernet": trained()}, id="a checkpoint"),
        pytest.param(lambda: {"supernet": trained()}, lambda: {"supernet": trained(seed=1)}, id="weights"),
        pytest.param(dict, lambda: {"pick_per_module": True}, id="pick mode"),
        pytest.param(
            lambda: {"supernet": trained(), "pick_per_module": True}, lambda: {"seed": 1}, id="picks"
        ),
        pytest.param(dict, lambda: {"proxy": proxy_of("m1", kind="abs", u=2)}, id="u"),
        pytest.param(dict, lambda: {"proxy": proxy_of("m1", "embedding", "abs")}, id="axis"),
        pytest.param(dict, lambda: {"proxy": proxy_of("m1")}, id="estimator"),
        pytest.param(dict, lambda: {"proxy": proxy_of("m1+qkv", kind="abs")}, id="one more feature"),
        pytest.param(
            dict, lambda: {"archs": [autoformer(24, (1, 2), (2, 1.5), Geometry(20, 5, 5))]}, id="patch"
        ),
    ],
)
def test_it_misses_when_the_score_would_change(tmp_path, before, after):
    scores = computed(tmp_path, images=images(2), **before())
    assert cached(tmp_path, images=images(2), **before()) == scores
    assert cached(tmp_path, **{"images": images(2)} | before() | after()) == {}


def test_a_damaged_entry_is_computed_again(tmp_path):
    first = computed(tmp_path, archs=ARCHS[:1])
    (entry,) = tmp_path.rglob("*.json")
    others = computed(tmp_path, archs=ARCHS[1:])
    entry.write_bytes(entry.read_bytes()[:-9])
    assert cached(tmp_path) == others
    computed(tmp_path, archs=ARCHS[:1])
    assert cached(tmp_path) == first | others


def test_an_unwritable_folder_costs_only_the_cache(tmp_path, caplog):
    (tmp_path / "file").touch()  # unlike a mode, this also stops the superuser
    assert computed(tmp_path / "file" / "cache") == computed(None)
    assert cached(tmp_path / "file" / "cache") == {}
    assert "VITLAB_CACHE" in caplog.text
