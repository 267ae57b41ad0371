"""No scorer serves one kind of device, or one precision, the numbers of another."""

import pytest
import torch

from tests.proxies.miniatures import AUTOFORMERS, images, proxy_of, trained
from vitlab.proxies.baselines.catalogue import BASELINES
from vitlab.proxies.baselines.scorer import BaselineScorer
from vitlab.proxies.forward import ForwardScorer
from vitlab.proxies.inherited import InheritedScorer

SCORERS = {
    "forward": lambda folder: ForwardScorer(proxy_of("m1"), cache_dir=folder),
    "baseline": lambda folder: BaselineScorer(BASELINES["meco"], images(1), cache_dir=folder),
    "inherited": lambda folder: InheritedScorer(trained(), [(images(2), torch.arange(2))], "noise", folder),
}


@pytest.mark.parametrize("make", SCORERS.values(), ids=SCORERS)
def test_the_key_has_the_device_kind_and_the_precision(tmp_path, monkeypatch, make):
    scorer, archs = make(tmp_path), AUTOFORMERS[:2]
    scorer(archs, "cpu")
    assert len(scorer.cached(archs, "cpu")) == 2
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "a GPU")
    assert scorer.cached(archs, "cuda") == {}
    try:
        torch.set_float32_matmul_precision("medium")
        assert scorer.cached(archs, "cpu") == {}
    finally:
        torch.set_float32_matmul_precision("highest")
    assert len(scorer.cached(archs, "cpu")) == 2
