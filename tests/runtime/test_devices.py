import warnings
from unittest import mock

import pytest
import torch

from vitlab.errors import VitlabError
from vitlab.runtime.devices import Devices, choose_devices


@pytest.fixture(autouse=True)
def no_nvidia_hardware(monkeypatch, tmp_path):
    monkeypatch.setattr("vitlab.runtime.devices.DEVICE_FILES", tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.fixture
def gpus(monkeypatch, count):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: count > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: count)


@pytest.mark.parametrize(
    ("count", "accelerator", "devices", "chosen"),
    [
        (0, "auto", "auto", ("cpu", [0])),
        (2, "cpu", 3, ("cpu", [0, 1, 2])),
        (2, "auto", "auto", ("cuda", [0, 1])),
        (2, "gpu", [1], ("cuda", [1])),
    ],
)
def test_choices(gpus, accelerator, devices, chosen):
    assert choose_devices(accelerator, devices) == (*chosen, 1)


@pytest.mark.parametrize(
    ("count", "devices", "words"),
    [(0, 1, "no CUDA GPU"), (2, 3, "1 to 2"), (2, [2], "2 GPUs"), (2, [], "range")],
)
def test_refusals(gpus, devices, words):
    with pytest.raises(VitlabError, match=words):
        choose_devices("gpu", devices)


@pytest.fixture
def unusable(monkeypatch):
    """Torch finds no GPU, as a build without CUDA does."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(
        torch.cuda, "init", mock.Mock(side_effect=AssertionError("Torch not compiled with CUDA"))
    )


@pytest.mark.parametrize("accelerator", ["auto", "gpu"])
def test_an_old_driver_stops_the_run_with_torchs_warning(unusable, monkeypatch, accelerator):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: warnings.warn("driver is too old", stacklevel=1))
    with warnings.catch_warnings(action="ignore"):  # as the command line does
        with pytest.raises(VitlabError, match=r"driver is too old.*trainer\.accelerator=cpu"):
            choose_devices(accelerator, 1)
        assert choose_devices("cpu", 1).accelerator == "cpu"


@pytest.mark.parametrize(("name", "content"), [("nvidia0", ""), ("nvidia-smi", "#!/bin/sh\necho GPU 0")])
def test_a_build_without_cuda_stops_unless_the_gpu_is_hidden(unusable, monkeypatch, tmp_path, name, content):
    assert choose_devices("auto", 1).accelerator == "cpu"
    (tmp_path / name).write_text(content)
    (tmp_path / name).chmod(0o700)
    with pytest.raises(VitlabError, match="not compiled with CUDA"):
        choose_devices("auto", 1)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert choose_devices("auto", 1).accelerator == "cpu"


def test_gpus_are_described_by_name(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_name", ["A", "B", "C"].__getitem__)
    assert Devices("cuda", [0, 2], 2).describe() == "GPU 0 (A), GPU 2 (C), 4 processes on 2 nodes"
