"""Against numbers that the official AutoFormer implementation gave. The reference is held to them too."""

import json
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file

from tests.proxies import reference
from vitlab.models.checkpoints import load_checkpoint
from vitlab.proxies.feature_proxy import FeatureProxy
from vitlab.proxies.forward import ForwardScorer
from vitlab.spaces.architecture import Geometry
from vitlab.spaces.autoformer.architecture import AutoFormerArch
from vitlab.spaces.costs import count_params


@pytest.fixture(scope="module", params=range(3))
def case(request, data_file):
    expected = json.loads(data_file("autoformer-parity/expected.json").read_text())[request.param]
    return SimpleNamespace(
        supernet=load_checkpoint(data_file("autoformer-parity/supernet.pth")).network,
        images=load_file(data_file("autoformer-parity/input.safetensors"))["images"],
        arch=AutoFormerArch(**expected.pop("arch"), geometry=Geometry(num_classes=10)),
        proxies=[FeatureProxy(s["measure"], s["feature"], s["axis"], s["u"]) for s in expected["scores"]],
        scores=[entry["score"] for entry in expected["scores"]],
        logits=expected["logits"],
        params=expected["params"],
    )


@torch.no_grad()
def test_logits_and_parameters(case):
    subnet = case.supernet.extract(case.arch)
    assert case.supernet(case.images, case.arch)[0].tolist() == pytest.approx(case.logits, abs=1e-4)
    assert subnet(case.images)[0].tolist() == pytest.approx(case.logits, abs=1e-4)
    assert sum(parameter.numel() for parameter in subnet.parameters()) == case.params
    assert count_params(case.arch) == case.params


def test_scores(case, tmp_path):
    options = {"supernet": case.supernet, "images": case.images, "cache_dir": tmp_path}
    ForwardScorer(case.proxies[0], companions=case.proxies[1:], **options)([case.arch])
    assert len(case.proxies) == 32
    for proxy, expected in zip(case.proxies, case.scores, strict=True):
        scorer = ForwardScorer(proxy, **options)
        scorer.prepare([case.arch])
        assert scorer.cached([case.arch])[case.arch] == pytest.approx(expected, rel=1e-3), proxy


def test_the_reference_itself(case):
    logits, features = reference.autoformer(case.supernet.state_dict(), case.arch, case.images[0])
    assert logits.tolist() == pytest.approx(case.logits, abs=1e-4)
    scores = [reference.score(features, [p.features], p.axis, p.kind, p.u) for p in case.proxies]
    assert scores == pytest.approx(case.scores, rel=1e-3)
