"""A user's proxy that the config names with `_target_`."""

import sys

import pytest

import vitlab
from tests.e2e.commands import read_result, read_scores
from tests.e2e.miniature import ARCHS, on_table
from tests.models.own_family import BLOCKS
from vitlab.data.probe import draw_images
from vitlab.data.source import Source

SCALED = "\ndef scaled(network, batch, inner, noise):\n    return noise * inner(network, batch)\n"


@pytest.fixture
def rank(tmp_path, command, monkeypatch):
    (tmp_path / "my_conf/proxy").mkdir(parents=True)
    (tmp_path / "my_conf/proxy/logit_norm.yaml").write_text(BLOCKS["my_conf/proxy/logit_norm.yaml"])
    (tmp_path / "my_scores.py").write_text(BLOCKS["my_scores.py"])
    (tmp_path / "my_wrappers.py").write_text(SCALED)
    monkeypatch.syspath_prepend(tmp_path)
    yield lambda *keys, **options: command("--config-dir", "my_conf", *on_table(tmp_path), *keys, **options)
    for name in ("my_scores", "my_wrappers"):
        sys.modules.pop(name, None)


def test_its_arguments_reach_it_and_the_cache(tmp_path, rank):
    images = draw_images(Source("gaussian"), count=4, size=ARCHS[0].geometry.img_size, seed=0).images
    for folder, order, is_cached in (("a", 2, False), ("b", 1, False), ("c", 1, True)):
        rank("proxy=logit_norm", f"proxy.order={order}", folder=folder).succeeded()
        assert bool(read_result(tmp_path / folder)["metrics"]["from_cache"]) == is_cached
        for line, score in read_scores(tmp_path / folder).items():
            assert score == pytest.approx(vitlab.build(line)(images).norm(order).item(), rel=1e-5)


def test_a_partial_function_with_a_nested_target_and_a_key_of_the_group(tmp_path, rank):
    (tmp_path / "my_conf/proxy/scaled.yaml").write_text(
        "_target_: my_wrappers.scaled\n_partial_: true\nnoise: 0\n"
        "inner: {_target_: my_scores.LogitNorm, order: 2}\n"
    )
    rank("proxy=scaled").succeeded()
    assert set(read_scores(tmp_path / "run").values()) == {0}
    assert "module my_scores" in read_result(tmp_path / "run")["provenance"]["inputs"]


@pytest.mark.parametrize(
    ("key", "words"),
    [
        ("+proxy.ordre=1", "unexpected keyword argument 'ordre'"),
        ("proxy._target_=absent.Score", "No module named 'absent'"),
        ("proxy._target_=builtins.dict", "proxy._target_=builtins.dict"),
        ("proxy.function=my_scores.other", "give only one"),
    ],
)
def test_bad_input(rank, key, words):
    rank("proxy=logit_norm", key).refused(words)
