"""The simulation must catch what a GPU would, or the tests that rely on it prove nothing."""

from copy import deepcopy

import pytest
import torch
from torch import nn

from experiments.gpu_check.simulated_gpu import simulated_gpu


@pytest.fixture
def gpu():
    with simulated_gpu() as simulation:
        yield simulation


@pytest.mark.parametrize(
    "work",
    [
        lambda x: x + torch.ones(3),
        lambda x: torch.cat([x[1:], torch.ones(3)]),
        lambda x: nn.Linear(3, 2)(x),
        lambda x: torch.ones(3)[x.long()],
        lambda x: torch.zeros(()).add_(x.sum()),
        lambda x: torch.where(x > 0, x, other=x.cpu()),
        lambda x: torch.randn(3, device=x.device, generator=torch.Generator()),
        lambda x: x.numpy(),
    ],
)
def test_mixing_devices_fails(gpu, work):
    with pytest.raises((RuntimeError, TypeError), match="cuda:0"):
        work(torch.ones(3, device="cuda"))


@pytest.mark.parametrize(
    ("work", "waits"),
    [
        (lambda x: x.sum().item(), 1),
        (lambda x: bool(x.any()), 1),
        (lambda x: x.cpu().tolist(), 1),
        (lambda x: x[x > 0], 1),
        (lambda x: x[[0, 1]], 1),
        (lambda x: x[torch.arange(2)], 1),
        (lambda x: x.new_tensor([1.0]), 1),
        (lambda x: torch.ones(3).to(x), 1),
        (lambda x: torch.ones(3).to(x.device, non_blocking=True) + x, 0),
        (lambda x: x[x.long()] * torch.tensor(2.0) + torch.zeros_like(x), 0),
        (lambda x: torch.as_tensor(x, device=x.device).to("cuda"), 0),
    ],
)
def test_waits_are_counted(gpu, work, waits):
    work(torch.ones(3, device="cuda"))
    assert gpu.seen["waits"] == waits


def test_a_network_moves_trains_and_comes_back(gpu):
    original = nn.Linear(3, 2)
    layer = deepcopy(original).cuda()
    layer(torch.ones(1, 3).cuda()).sum().backward()
    assert layer.weight.grad.is_cuda and deepcopy(layer).bias.is_cuda and original.weight.is_cpu
    assert torch.equal(layer.cpu().weight, original.weight)


def test_memory_runs_out_and_comes_back():
    with simulated_gpu(memory=1000):
        kept = torch.ones(100, device="cuda", requires_grad=True).exp().sum()  # a leaf, and a saved result
        with pytest.raises(torch.OutOfMemoryError):
            torch.ones(100, device="cuda")
        del kept
        assert torch.cuda.mem_get_info() == (1000, 1000)
