import math
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from vitlab.benchmarks.audit import audit, partial_spearman
from vitlab.benchmarks.bootstrap import mean_lead_interval, percentile_interval, resampled_spearman
from vitlab.benchmarks.space_files import load_space
from vitlab.reports.audit import verdict
from vitlab.spaces.costs import count_params

_rng, _space = Random(0), load_space("autoformer_tiny")
ARCHS = [_space.draw(_rng) for _ in range(120)]
PARAMS = np.array([count_params(arch) for arch in ARCHS]) / 1e6
HIDDEN, NOISE = np.random.default_rng(0).normal(size=(2, len(ARCHS)))
ACCURACIES = 70 + PARAMS + HIDDEN


def test_each_resample_is_scipys_spearman_ties_included():
    x, y = PARAMS.round(), ACCURACIES.round(1)
    found, rng = resampled_spearman([x, -x], y, seed=3), np.random.default_rng(3)
    for index in range(20):
        rows = rng.integers(len(y), size=len(y))
        expected = stats.spearmanr(x[rows], y[rows]).statistic
        assert found[:, index] == pytest.approx([expected, -expected])


def test_the_interval_is_near_scipys():
    theirs = stats.bootstrap(
        (PARAMS, ACCURACIES),
        lambda x, y: stats.spearmanr(x, y).statistic,
        paired=True,
        n_resamples=1000,
        method="percentile",
        random_state=1,
    )
    ours = percentile_interval(resampled_spearman([PARAMS], ACCURACIES, seed=0)[0])
    assert ours == pytest.approx(tuple(theirs.confidence_interval), abs=0.02)


def test_partial_correlation_follows_the_textbook_formula():
    score = PARAMS + NOISE
    xy, xz, yz = (
        stats.spearmanr(*pair)[0] for pair in ((score, ACCURACIES), (score, PARAMS), (ACCURACIES, PARAMS))
    )
    expected = (xy - xz * yz) / math.sqrt((1 - xz**2) * (1 - yz**2))
    assert partial_spearman(score, ACCURACIES, PARAMS) == pytest.approx(expected)
    assert partial_spearman(score, ACCURACIES, 0 * PARAMS) == pytest.approx(xy)
    assert partial_spearman(PARAMS**3, ACCURACIES, PARAMS) is None


def test_groups_and_top_picks_against_plain_loops():
    scores = ACCURACIES + NOISE
    found = audit(ARCHS, scores, ACCURACIES)
    weighted = 0
    for group in found.groups:
        rows = [i for i, arch in enumerate(ARCHS) if (arch.embed_dim, arch.depth) == group[:2]]
        rho = stats.spearmanr(scores[rows], ACCURACIES[rows])[0]
        assert (group.rows, group.spearman["score"]) == (len(rows), pytest.approx(rho))
        weighted += rho * len(rows) / len(ARCHS)
    own, depth = found.standings["score"], found.standings["depth"]
    assert (own.within, depth.within) == (pytest.approx(weighted), None)
    assert own.top_precision == len(set(np.argsort(scores)[-12:]) & set(np.argsort(ACCURACIES)[-12:])) / 12
    assert own.regret == ACCURACIES.max() - ACCURACIES[scores.argmax()]
    smallest_of_the_deepest = min(range(len(ARCHS)), key=lambda i: (-ARCHS[i].depth, PARAMS[i]))
    assert depth.regret == ACCURACIES.max() - ACCURACIES[smallest_of_the_deepest]


@pytest.mark.parametrize(
    ("scores", "words"),
    [
        (ACCURACIES, "beats parameter count"),
        (NOISE, "loses to parameter count"),
        (PARAMS**2, "cannot be told apart from"),
        (PARAMS + 0.05 * NOISE, "cannot be told apart from"),
        (0 * PARAMS, "cannot be compared"),
        (math.nan * PARAMS, "cannot be compared"),
        (np.where(np.arange(len(ARCHS)) < 9, ACCURACIES, math.inf), "Fewer than 10 rows"),
    ],
)
def test_the_verdict(scores, words):
    assert words in verdict(audit(ARCHS, scores, ACCURACIES))


def test_a_lead_over_a_rival_that_ranks_backwards_is_no_win():
    found = audit(ARCHS, NOISE, -PARAMS)
    assert found.standings["params"].lead_low > 0
    assert "beats" not in verdict(found) and "above chance" in verdict(found)
    assert "smallest first gives ρ = 1.000" in verdict(audit(ARCHS, -PARAMS, -PARAMS))


def test_the_interval_of_a_mean_lead_agrees_with_scipy():
    def lead(one, other, target):
        return stats.spearmanr(one, target).statistic - stats.spearmanr(other, target).statistic

    task = (PARAMS, NOISE, ACCURACIES)
    options = {"paired": True, "method": "percentile", "n_resamples": 500, "random_state": 0}
    expected = np.array(stats.bootstrap(task, lead, **options).confidence_interval)
    assert mean_lead_interval([task], 0) == pytest.approx(expected, abs=0.05)
    tie = (PARAMS, PARAMS, ACCURACIES)
    assert mean_lead_interval([task, tie], 0) == pytest.approx(expected / 2, abs=0.03)
    assert mean_lead_interval([tie], 0).sign == 0


@given(st.permutations(range(8)))
def test_the_order_of_rows_changes_nothing(first):
    def audited(rows):
        return audit([ARCHS[i] for i in rows], NOISE[rows].round(), ACCURACIES[rows])

    assert audited(list(first)) == audited(list(range(8)))
