"""The C++ kernels against plain formulas, for each set of instructions that this processor has."""

import math
import shutil
import sys

import pytest
import torch

from tests.proxies.miniatures import autoformer, trained
from vitlab.models.autoformer import compiled_attention
from vitlab.models.autoformer.compiled_attention import CompiledGridAttention, fastest_grid_attention
from vitlab.models.autoformer.relative_attention import GridAttention
from vitlab.models.kernels.library import compiled
from vitlab.proxies import measures
from vitlab.proxies.feature_proxy import FeatureProxy
from vitlab.proxies.forward import ForwardScorer
from vitlab.spaces.architecture import Geometry

CPU = torch.device("cpu")
AVAILABLE = {"AVX512": ["AVX512", "AVX2"], "AVX2": ["AVX2"]}.get(torch.backends.cpu.get_cpu_capability(), [])


@pytest.fixture(params=AVAILABLE if sys.platform == "linux" and shutil.which("c++") else [])
def instructions(request, monkeypatch):
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: request.param)
    assert compiled(compiled_attention.SOURCE) and compiled(measures.KERNEL)


def drawn(grid, batch=2, heads=2, spread=1.0):
    generator = torch.Generator().manual_seed(grid)
    qkv = spread * torch.randn(batch, grid * grid + 1, 3, heads, 64, generator=generator)
    return [*qkv.unbind(2), *torch.randn(2, 60, 64, generator=generator)]


def plain_attention(grid, *given):
    """With a vector for each pair of tokens, in float64."""
    q, k, v, key_tables, value_tables = (own.double() for own in given)
    places = torch.cartesian_prod(torch.arange(grid), torch.arange(grid))
    rows = torch.zeros(grid * grid + 1, grid * grid + 1, 2, dtype=torch.long)
    rows[1:, 1:] = (places[None] - places[:, None]).clamp(-14, 14) + 15
    for_keys, for_values = (own[rows[..., 0]] + own[30 + rows[..., 1]] for own in (key_tables, value_tables))
    logits = torch.einsum("bihc,bjhc->bhij", q, k) + torch.einsum("bihc,ijc->bhij", q, for_keys)
    weights = (logits / 8).softmax(-1)
    mixed = torch.einsum("bhij,bjhc->bihc", weights, v) + torch.einsum("bhij,ijc->bihc", weights, for_values)
    return mixed.float()


@pytest.mark.parametrize(("grid", "spread"), [(1, 1), (4, 1), (5, 1), (7, 8), (14, 1), (17, 1)])
def test_compiled_attention_follows_the_formula(instructions, grid, spread):
    given = drawn(grid, spread=spread)
    attention = CompiledGridAttention(grid, compiled(compiled_attention.SOURCE))
    found = attention(*given)
    torch.testing.assert_close(found, plain_attention(grid, *given), rtol=0, atol=1e-5 * spread**3)
    assert torch.equal(found, attention(given[0].contiguous(), *given[1:]))
    assert torch.equal(found[1:], attention(*(third[1:] for third in given[:3]), *given[3:]))
    halves = [third.bfloat16() for third in given[:3]]
    assert torch.equal(attention(*halves, *given[3:]), attention(*(h.float() for h in halves), *given[3:]))


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_compiled_attention_keeps_a_fault_within_its_image(instructions, value):
    given = drawn(10)
    given[1][0, 50, :, 3] = value
    assert [bool(own.isfinite().all()) for own in fastest_grid_attention(10, CPU)(*given)] == [False, True]


def test_what_the_kernel_cannot_take_goes_to_torch(instructions):
    attention, (q, *rest) = fastest_grid_attention(10, CPU), drawn(10)
    mask = torch.zeros(101).index_fill(0, torch.arange(50), -math.inf)[None]
    assert torch.equal(attention(q, *rest, mask), GridAttention(10)(q, *rest, mask))
    assert attention(*(own.double() for own in (q, *rest))).dtype == torch.float64
    assert attention(q.clone().requires_grad_(), *rest).requires_grad
    with pytest.raises(RuntimeError):
        attention(*drawn(9))


@pytest.mark.parametrize("grid", [3, 17])
def test_attention_in_bfloat16_follows_the_formula_and_its_gradients(grid):
    given = [own.bfloat16().requires_grad_() for own in drawn(grid, spread=0.5)]
    results = [GridAttention(grid)(*given).float(), plain_attention(grid, *given)]
    found, expected = ([own, *torch.autograd.grad(own.sin().sum(), given)] for own in results)
    for ours, plain in zip(found, expected, strict=True):
        assert (ours - plain).norm() < 0.03 * plain.norm()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("length", "spread"), [(16, 1), (17, 0.01), (31, 5), (216, 1), (768, 100)])
def test_compiled_entropy_follows_the_formula(instructions, monkeypatch, dtype, length, spread):
    monkeypatch.setattr(measures, "KERNEL_NUMBERS", 0)
    monkeypatch.delitem(measures.ENTROPIES, "softmax")
    x = (3 + spread * torch.randn(40, 1, length, generator=torch.Generator().manual_seed(0))).to(dtype)
    expected = torch.special.entr(x.double().softmax(-1)).sum((1, 2))
    torch.testing.assert_close(measures.lowest_entropies(x, "softmax", [1])[0], expected, rtol=0, atol=3e-6)
    x[0, 0, 0], x[1, 0, -1], x[2, 0, 5], x[3, 0, -2] = math.nan, math.nan, math.inf, -math.inf
    assert measures.lowest_entropies(x, "softmax", [1])[0].isnan().tolist() == [True] * 4 + [False] * 36


@pytest.mark.parametrize("compiler", ["false", "true", "no-such-compiler", '"unclosed'])
def test_scores_are_the_same_without_a_compiler(instructions, monkeypatch, capfd, compiler):
    arch = autoformer(48, (1, 2), (4, 4), Geometry(20, 2, 5))
    supernet = trained(arch)
    expected = ForwardScorer(FeatureProxy(), supernet=supernet)([arch])
    monkeypatch.setenv("CXX", compiler)
    assert type(fastest_grid_attention(10, CPU)) is GridAttention and compiled(measures.KERNEL) is None
    assert ForwardScorer(FeatureProxy(), supernet=supernet)([arch]) == pytest.approx(expected, rel=1e-6)
    assert not capfd.readouterr().err
