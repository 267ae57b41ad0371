import pytest
import torch

from vitlab.errors import VitlabError
from vitlab.runtime.devices import choose_devices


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
