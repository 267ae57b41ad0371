import json
import sys

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn

from tests.e2e.commands import run_here
from tests.models.classifiers import PIT, SUBNET, pictures, shake, trained
from vitlab.errors import VitlabError
from vitlab.models.classifier import Classifier, from_spec
from vitlab.models.exporting import write_onnx, write_program
from vitlab.models.model_spec import ModelSpec, Preprocessing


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


def in_onnx_runtime(path, classifier):
    agreement = write_onnx(path, classifier, pixels=True)
    session = onnxruntime.InferenceSession(path)
    stated = session.get_modelmeta().custom_metadata_map["vitlab"]
    return agreement, stated, lambda pixels: session.run(["logits", "probabilities"], {"pixels": pixels})


def in_torch(path, classifier):
    agreement, extra = write_program(path, classifier, pixels=True), {"vitlab": ""}
    program = torch.export.load(path, extra_files=extra).module().requires_grad_(False)
    return agreement, extra["vitlab"], lambda pixels: program(torch.from_numpy(pixels))


@pytest.mark.parametrize(("name", "export"), [("model.onnx", in_onnx_runtime), ("model.pt2", in_torch)])
def test_a_grey_oblong_binary_model_takes_plain_pixels(tmp_path, name, export):
    spec = ModelSpec(
        timm_name="test_vit",
        timm_kwargs={"img_size": (32, 16), "in_chans": 1, "depth": 1},
        num_classes=1,
        classes=("sound", "cracked"),
        preprocessing=Preprocessing((32, 16), (0.3,), (0.2,)),
        temperature=2.5,
    )
    classifier = Classifier(shake(from_spec(spec).network), spec)
    agreement, stated, run = export(tmp_path / name, classifier)
    pixels = np.random.default_rng(0).integers(0, 256, (5, 32, 16, 1), np.uint8)
    with torch.no_grad():
        expected = classifier.network(torch.tensor((pixels[:, None, ..., 0] / 255 - 0.3) / 0.2).float())
    found, probabilities = map(np.asarray, run(pixels))
    np.testing.assert_allclose(found, expected, atol=1e-4)
    second = 1 / (1 + np.exp(-expected.numpy() / 2.5))
    np.testing.assert_allclose(probabilities, np.hstack([1 - second, second]), atol=1e-5)
    assert agreement.difference < 1e-4
    assert json.loads(stated)["spec"] == spec.to_primitives()
    assert b"site-packages" not in (tmp_path / name).read_bytes()


class Inconsistent(nn.Module):
    def forward(self, images):
        return images.mean((2, 3)) + 1e-3 * torch.compiler.is_exporting()


class Branching(nn.Module):
    def forward(self, images):
        return images.mean((2, 3)) if images.sum() > 0 else images.amax((2, 3))


@pytest.mark.parametrize("write", [write_onnx, write_program])
@pytest.mark.parametrize(("network", "message"), [(Inconsistent, "by 1.0e-03"), (Branching, "cannot")])
def test_a_wrong_graph_is_not_written(tmp_path, write, network, message):
    with pytest.raises(VitlabError, match=f"{message}.*export.onnx=false"):
        write(tmp_path / "model", Classifier(network(), ModelSpec.of_arch(SUBNET)))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("package", ["onnx", "onnxscript", "onnxruntime"])
def test_a_missing_onnx_package_is_asked_for_before_any_work(tmp_path, monkeypatch, package):
    monkeypatch.setitem(sys.modules, package, None)
    keys = ("+experiment=export", "arch=autoformer:d8:h1:r1:i16:p8:c2", "logger=none", "hydra.run.dir=run")
    run_here(*keys, cwd=tmp_path).refused(f"ONNX needs {package};", "[onnx]", "export.onnx=false")
    assert not (tmp_path / "run").exists()
    run_here(*keys, "export.onnx=false", cwd=tmp_path).succeeded()
