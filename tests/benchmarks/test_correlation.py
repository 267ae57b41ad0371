import math

import pytest

from vitlab.benchmarks.correlation import correlate


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([1, 10, 100, 1000], (1, 1)),
        ([4, 3, 2, 1], (-1, -1)),
        ([1, 3, 2, 4], (1 - 6 * 2 / (4 * 15), (5 - 1) / 6)),
        ([1, 1, 2, 3], (math.sqrt(4.5 / 5), 5 / math.sqrt(5 * 6))),  # mean ranks, and τ-b
        ([math.inf, 1, 2, 3], (1, 1)),
        ([1, math.nan, 2, 3], (1, 1)),
    ],
)
def test_against_the_formulas(scores, expected):
    assert correlate(scores, [70, 71, 72, 73]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("scores", "accuracies"),
    [
        ([], []),
        ([1, 2], [1, 2]),
        ([1, 1, 1], [1, 2, 3]),
        ([1, 2, 3], [5, 5, 5]),
        ([1, 2, math.nan], [1, 2, 3]),
    ],
)
def test_undefined(scores, accuracies):
    assert correlate(scores, accuracies) == (None, None)
