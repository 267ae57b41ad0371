import json
import sys

import onnxruntime
import pytest
import torch
from torch import nn

from tests.e2e.commands import run_here
from tests.models.classifiers import PIT, SUBNET, pictures, trained
from vitlab.errors import VitlabError
from vitlab.models.classifier import Classifier
from vitlab.models.exporting import write_onnx
from vitlab.models.model_spec import ModelSpec


def test_pit_runs_in_onnx_runtime_at_any_batch_size(tmp_path):
    """AutoFormer's graph is tested from the command line."""
    classifier = trained(PIT)
    assert 0 < write_onnx(tmp_path / "model.onnx", classifier).difference < 1e-4
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    (found,) = session.run(["logits"], {"images": pictures(count=5).numpy()})
    torch.testing.assert_close(
        torch.from_numpy(found), classifier.network(pictures(count=5)), rtol=0, atol=1e-4
    )
    stated = json.loads(session.get_modelmeta().custom_metadata_map["vitlab"])
    assert ModelSpec.from_primitives(stated["spec"]) == classifier.spec
    assert b"site-packages" not in (tmp_path / "model.onnx").read_bytes()


class Inconsistent(nn.Module):
    def forward(self, images):
        return images.mean((2, 3)) + 1e-3 * torch.compiler.is_exporting()


class Branching(nn.Module):
    def forward(self, images):
        return images.mean((2, 3)) if images.sum() > 0 else images.amax((2, 3))


@pytest.mark.parametrize(("network", "message"), [(Inconsistent, "by 1.0e-03"), (Branching, "cannot export")])
def test_a_wrong_graph_is_not_written(tmp_path, network, message):
    with pytest.raises(VitlabError, match=f"{message}.*export.onnx=false"):
        write_onnx(tmp_path / "model.onnx", Classifier(network(), ModelSpec.of_arch(SUBNET)))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("package", ["onnx", "onnxscript", "onnxruntime"])
def test_a_missing_onnx_package_is_asked_for_before_any_work(tmp_path, monkeypatch, package):
    monkeypatch.setitem(sys.modules, package, None)
    keys = ("+experiment=export", "arch=autoformer:d8:h1:r1:i16:p8:c2", "logger=none", "hydra.run.dir=run")
    run_here(*keys, cwd=tmp_path).refused(f"ONNX needs {package};", "[onnx]", "export.onnx=false")
    assert not (tmp_path / "run").exists()
    run_here(*keys, "export.onnx=false", cwd=tmp_path).succeeded()
