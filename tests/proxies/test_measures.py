import math

import pytest
import torch

from tests.proxies import reference
from tests.proxies.reference import AXES, KINDS
from vitlab.proxies.measures import measure


def noise(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(0))


def assert_matches_reference(x, axis, kind, us, tolerance=1e-5):
    expected = [[reference.layer_score(matrix.numpy(), axis, kind, u) for u in us] for matrix in x]
    found = measure(x, axis, kind, us).double()
    torch.testing.assert_close(found, torch.tensor(expected).double(), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("axis", AXES)
@pytest.mark.parametrize("shape", [(17, 40), (36, 9), (10, 10)])
@pytest.mark.parametrize("scale", [0.01, 3])
def test_measures_follow_algorithm_1(kind, axis, shape, scale):
    assert_matches_reference(scale * noise(3, *shape), axis, kind, [1, 2, 5, 9])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("axis", AXES)
def test_a_strided_feature_is_read_and_left_unchanged(kind, axis):
    whole = noise(2, 12, 30)
    assert_matches_reference(whole[..., 10:20], axis, kind, [3])
    assert torch.equal(whole, noise(2, 12, 30))


@pytest.mark.parametrize(
    ("kind", "vector", "expected"),
    [
        ("softmax", [7.0, 7.0, 7.0, 7.0], math.log(4)),
        ("softmax", [0.0, math.log(3)], math.log(4) - 0.75 * math.log(3)),
        ("softmax", [500.0, 500.0, -500.0], math.log(2)),
        ("softmax", [-500.0, -500.0], math.log(2)),
        ("abs", [-2.0, 2.0, 0.0], math.log(2)),
        ("abs", [0.0, 0.0, 0.0], 0),
        ("histogram", [0.0, 0.1, 0.9, 1.0], math.log(2)),
        ("histogram", [0.0, 0.1, 0.5, 0.55, 0.9, 1.0], math.log(3)),  # ⌈√6⌉ bins
        ("histogram", [3.0, 3.0, 3.0], 0),
    ],
)
def test_entropies_worked_out_on_paper(kind, vector, expected):
    assert measure(torch.tensor([[vector]]), "token", kind, [1]).item() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("us", [[1], [1, 4]])
def test_the_minimum_eigenvalue_of_one_variable_is_exactly_1(us):
    x = noise(2, 13, 29)
    assert measure(x, "token", "min_eigen", us)[:, 0].tolist() == [13, 13]
    assert measure(x, "embedding", "min_eigen", us)[:, 0].tolist() == [29, 29]


@pytest.mark.parametrize("constant", [0.0, 0.1, -7.3])
@pytest.mark.parametrize("varying", [0, 1, 3, 7])
def test_constant_variables_are_left_out(constant, varying):
    x = noise(2, 8, 21)
    x[0, : 8 - varying] = constant
    assert_matches_reference(x, "token", "min_eigen", [1, 2, 5, 8])
    assert_matches_reference(x.mT, "embedding", "min_eigen", [1, 2, 5, 8])


def test_a_singular_pearson_matrix_gives_exactly_0():
    assert measure(noise(6, 12, 4), "token", "min_eigen", [5, 12]).tolist() == [[0, 0]] * 6


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_an_overflow_spoils_its_own_score_and_no_other(kind, value):
    x = noise(2, 8, 16)
    x[0, 3, 5] = value
    spoilt, sound = measure(x, "token", kind, [2])[:, 0].tolist()
    assert not math.isfinite(spoilt)
    assert sound == pytest.approx(reference.layer_score(x[1].numpy(), "token", kind, 2), rel=1e-5)
