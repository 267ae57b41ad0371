"""How the work is shared out must show in the time alone."""

import random
from functools import cache

import numpy as np
import pytest
import torch

from tests.device_log import DeviceLog
from tests.proxies.miniatures import (
    AUTOFORMERS,
    FAMILIES,
    SUPERNET,
    images,
    many_autoformers,
    proxy_of,
    trained,
)
from tests.proxies.node_counts import count_nodes
from tests.proxies.reference import AXES, KINDS
from vitlab.models.classifier import from_arch
from vitlab.models.family import networks_of
from vitlab.proxies.engine import TreeEngine
from vitlab.proxies.forward import ForwardScorer
from vitlab.proxies.recorder import Recorder

# At initialisation a softmax entropy hardly depends on the activations, so it would hide a mix-up.
PROXY = proxy_of("ep+qkv+mhsa_out+m1+m2+ln_e_out", kind="abs", u=2)
each_family = pytest.mark.parametrize("family", FAMILIES)


def sublayer_path(arch):
    return networks_of(arch).sublayers(arch)


@cache
def alone(arch):
    return ForwardScorer(PROXY)([arch])[0]


def assert_as_alone(scorer, archs):
    assert scorer(archs) == pytest.approx([alone(arch) for arch in archs], rel=1e-5)


def distinct_nodes(archs):
    """The stem, each sublayer and the final norm, counted once for each sequence of choices before it."""
    nodes = set()
    for arch in archs:
        choices = [arch.embed_dim, *(gene for block in arch.blocks for gene in block), "norm"]
        nodes |= {tuple(choices[: end + 1]) for end in range(len(choices))}
    return len(nodes)


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@each_family
@pytest.mark.parametrize("seed", range(3))
def test_any_order_and_repeats(family, seed):
    archs = FAMILIES[family] * 2
    assert_as_alone(ForwardScorer(PROXY), random.Random(seed).sample(archs, len(archs)))


@each_family
@pytest.mark.parametrize("batch_size", [1, 2, 3, 100])
def test_any_batch_size(family, batch_size):
    assert_as_alone(ForwardScorer(PROXY, batch_size=batch_size), FAMILIES[family])


@each_family
@pytest.mark.parametrize("threads", [1, 2, 5])
def test_any_thread_count_which_is_then_restored(family, threads, set_threads):
    set_threads(threads)
    assert_as_alone(ForwardScorer(PROXY, batch_size=1), FAMILIES[family])
    assert torch.get_num_threads() == threads


@each_family
@pytest.mark.parametrize("prefix_bytes", [0, 100, 8_000, 30_000, 10**8])
def test_any_prefix_store(family, prefix_bytes):
    archs, scorer = FAMILIES[family], ForwardScorer(PROXY, prefix_bytes=prefix_bytes)
    scorer.prepare(archs)
    for some in (archs[2:3], archs[:2], archs[::-1], archs[3:], archs):
        assert_as_alone(scorer, some)
        assert scorer.engine.prefixes.bytes <= prefix_bytes


def test_a_later_call_may_bring_larger_networks():
    scorer = ForwardScorer(PROXY, prefix_bytes=10**8)
    for arch in (AUTOFORMERS[2], AUTOFORMERS[0], AUTOFORMERS[1], SUPERNET, AUTOFORMERS[2]):
        assert_as_alone(scorer, [arch])


def test_a_list_of_several_chunks(set_threads):
    set_threads(1)
    archs = many_autoformers()[::-1]
    assert ForwardScorer(PROXY)(archs)[::23] == pytest.approx([alone(arch) for arch in archs[::23]], rel=1e-5)


@each_family
def test_picked_images_do_not_depend_on_the_company(family):
    archs, options = FAMILIES[family], {"images": images(3), "pick_per_module": True}
    expected = [ForwardScorer(PROXY, **options)([arch])[0] for arch in archs]
    assert ForwardScorer(PROXY, batch_size=64, **options)(archs) == pytest.approx(expected, rel=1e-5)


def test_each_distinct_node_runs_once(monkeypatch):
    nodes_run = count_nodes(monkeypatch)
    scorer = ForwardScorer(PROXY)
    scorer(AUTOFORMERS * 2)
    assert nodes_run(scorer) == distinct_nodes(AUTOFORMERS)


def test_stored_prefixes_do_not_run_again(monkeypatch):
    nodes_run = count_nodes(monkeypatch)
    scorer = ForwardScorer(PROXY, prefix_bytes=10**8)
    scorer.prepare(AUTOFORMERS)
    for count, arch in enumerate(AUTOFORMERS * 2, 1):
        scorer([arch])
        assert nodes_run(scorer) == distinct_nodes(AUTOFORMERS[:count])


@each_family
def test_global_generators_are_left_alone(family):
    def states():
        numpy_state = np.random.get_state()
        return torch.get_rng_state().tolist(), random.getstate(), numpy_state[1].tolist(), numpy_state[2]

    before = states()
    ForwardScorer(PROXY)(FAMILIES[family])
    ForwardScorer(PROXY, images=images(2), pick_per_module=True)(FAMILIES[family])
    assert states() == before


def test_the_callers_supernet_and_images_are_left_alone():
    supernet, inputs = trained().train(), images()
    ForwardScorer(PROXY, supernet=supernet, images=inputs)(AUTOFORMERS)
    assert supernet.training
    assert torch.equal(inputs, images())
    torch.testing.assert_close(supernet.state_dict(), trained().state_dict(), rtol=0, atol=0)


def test_drop_path_is_off_while_scoring():
    assert_as_alone(
        ForwardScorer(PROXY, supernet=from_arch(SUPERNET, seed=0, drop_path=0.9).network.train()), AUTOFORMERS
    )


def test_an_error_in_a_batch_reaches_the_caller_and_restores_the_threads(set_threads):
    def runner(sublayer, x, tap):
        raise MemoryError

    set_threads(3)
    engine = TreeEngine(runner, images(), Recorder(PROXY.statistics, 1), batch_size=2)
    with pytest.raises(MemoryError):
        engine([sublayer_path(arch) for arch in AUTOFORMERS])
    assert torch.get_num_threads() == 3


@each_family
def test_an_accelerator_is_never_left_or_read(family):
    """A `meta` tensor has no values, so whatever would wait for one raises an error."""
    meta, paths = torch.device("meta"), [sublayer_path(arch) for arch in FAMILIES[family][2:4]]
    statistics = [
        term for axis in AXES for kind in KINDS for term in proxy_of("ep+e", axis, kind, 2).statistics
    ]
    statistics += proxy_of("qkv+m1").statistics
    first = FAMILIES[family][0]
    runner = networks_of(first).runner(first, 0, None if family == "pit" else trained(), meta)
    inputs = images(2).to(meta)
    TreeEngine(runner, inputs, Recorder([], 2), batch_size=4)(paths)  # weights are drawn on the CPU, once
    with DeviceLog() as log:
        totals = TreeEngine(runner, inputs, Recorder(statistics, 2), batch_size=4, prefix_bytes=10**8)(paths)
    assert totals.shape == (2, len(statistics))
    assert log.operations.pop("meta")
    assert log.operations == {}
