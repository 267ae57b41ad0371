import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from vitlab.models import products
from vitlab.models.products import fastest_linear, fastest_products, has_fast_bfloat16, onednn_linear

CPU = torch.device("cpu")


@pytest.fixture
def timed(monkeypatch):
    """Make the products take the given times."""
    return lambda **seconds: monkeypatch.setattr(products, "product_seconds", lambda: seconds)


def operations(work):
    with FlopCounterMode(display=False) as counter:
        work()
    return {operation.__name__ for operation in counter.get_flop_counts()["Global"]}


@pytest.mark.parametrize("shape", [(3, 70, 216), (400, 96), (2, 5, 8), (0, 96)])
@pytest.mark.parametrize("has_bias", [True, False])
def test_onednn_gives_the_product_and_its_gradients(shape, has_bias):
    generator = torch.Generator().manual_seed(0)
    x, wide, bias = (torch.randn(size, generator=generator) for size in (shape, (260, 240), (250,)))

    def results(linear, dtype):
        given = [own.to(dtype).requires_grad_() for own in (x, wide, bias)[: 2 + has_bias]]
        found = linear(given[0], given[1][:250, : shape[-1]], *given[2:])
        return [own.float() for own in (found, *torch.autograd.grad(found.tanh().sum(), given))]

    expected = results(lambda x, weight, bias=0: x @ weight.T + bias, torch.float64)
    torch.testing.assert_close(results(onednn_linear, torch.float32), expected, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize(
    ("seconds", "linear", "is_bfloat16_fast"),
    [
        ({"blas": 2, "onednn": 1, "bfloat16": 0.5}, onednn_linear, True),
        ({"blas": 2, "onednn": 1, "bfloat16": 1}, onednn_linear, False),
        ({"blas": 1.1, "onednn": 1}, F.linear, False),
        ({"blas": 1, "bfloat16": 0.5}, F.linear, True),
    ],
)
def test_only_a_clear_gain_changes_the_product(timed, seconds, linear, is_bfloat16_fast):
    timed(**seconds)
    assert (fastest_linear(CPU), has_fast_bfloat16(CPU)) == (linear, is_bfloat16_fast)
    assert fastest_linear(torch.device("meta")) is F.linear


def test_the_measurement_is_kept_and_changes_no_state(tmp_path, monkeypatch):
    monkeypatch.setenv("VITLAB_CACHE", str(tmp_path))
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    first = products.product_seconds.__wrapped__()
    assert torch.equal(state, torch.get_rng_state()) and threads == torch.get_num_threads()
    assert products.product_seconds.__wrapped__() == first
    (path,) = tmp_path.rglob("*.json")
    path.write_text("{")
    assert (again := products.product_seconds.__wrapped__()).keys() == first.keys() and again != first


def test_a_cache_that_cannot_be_written_costs_no_message(tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("VITLAB_CACHE", str(tmp_path / "file"))
    assert products.product_seconds.__wrapped__()["blas"] > 0
    assert not caplog.text


@pytest.mark.parametrize(
    ("dtype", "is_mixed", "expected"),
    [(torch.float32, False, "convolution"), (torch.float32, True, "addmm"), (torch.float64, False, "addmm")],
)
def test_any_network_gets_the_product_in_float32_alone(timed, dtype, is_mixed, expected):
    timed(blas=2, onednn=1)
    layer, x = nn.Linear(128, 256, dtype=dtype), torch.randn(400, 128, dtype=dtype)
    with fastest_products(CPU), torch.autocast("cpu", enabled=is_mixed):
        assert operations(lambda: layer(x)) == {expected}
    assert operations(lambda: layer(x)) == {"addmm"}


def test_a_wrong_shape_keeps_its_own_error(timed):
    timed(blas=2, onednn=1)
    with fastest_products(CPU), pytest.raises(RuntimeError, match="cannot be multiplied"):
        nn.Linear(100, 256)(torch.zeros(400, 128))
