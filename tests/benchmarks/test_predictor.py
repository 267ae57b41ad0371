from random import Random

import numpy as np
import pytest
from scipy import special

from vitlab.benchmarks.correlation import correlate
from vitlab.benchmarks.holdout import holdouts
from vitlab.benchmarks.kernel import block_kernels
from vitlab.benchmarks.predictor import Predictor
from vitlab.benchmarks.space_files import load_space
from vitlab.errors import VitlabError
from vitlab.spaces.arrays import BlockArrays
from vitlab.spaces.autoformer.architecture import AutoFormerArch


def drawn(space, count):
    rng, space = Random(0), load_space(space)
    return list(dict.fromkeys(space.draw(rng) for _ in range(count)))


@pytest.fixture(scope="module")
def synthetic():
    archs = drawn("autoformer_small", 200)
    signal = [np.log(a.embed_dim) - 0.05 * (a.depth - 13) ** 2 + 0.1 * a.mlp_ratio[8] for a in archs]
    return Predictor(block_kernels(BlockArrays(archs))), np.array(signal) + np.random.default_rng(0).normal(
        0, 0.02, 200
    )


def test_it_equals_a_mixture_of_textbook_processes(synthetic):
    predictor, truth = synthetic
    rows, labels = np.arange(12), truth[:12]
    evidence, means, variances = [], [], []
    for scales in predictor.scales:
        kernel = (predictor.features * scales**2) @ predictor.features.T + 1e7  # a nearly flat mean
        inverse = np.linalg.inv(given := kernel[:12, :12] + np.eye(12))
        noise = (labels - labels.mean()) @ inverse @ (labels - labels.mean()) / 11
        evidence.append(-(np.linalg.slogdet(given)[1] + 11 * np.log(noise)) / 2)
        gain = np.linalg.solve(given, kernel[:12]).T
        means.append(labels.mean() + gain @ (labels - labels.mean()))
        variances.append(noise * (1 + kernel.diagonal() - (gain * kernel[:, :12]).sum(1)))
    shares = special.softmax(evidence)
    mean = shares @ means
    deviation = np.sqrt(shares @ (np.array(variances) + (means - mean) ** 2))
    posterior = predictor.fit(rows, labels)
    low, high = posterior.interval()
    assert posterior.mean == pytest.approx(mean, abs=1e-5)
    assert (high - low) / 2 == pytest.approx(1.795885 * deviation, rel=1e-3)  # Student's t, from a table


def test_it_learns_a_curve_and_one_block(synthetic):
    trials = holdouts(synthetic[0], synthetic[1].tolist(), 40, 5, seed=0)
    assert np.mean([trial.spearman for trial in trials]) > 0.95
    assert 0.8 < np.mean([trial.coverage for trial in trials]) < 0.98


def test_the_unit_of_the_labels_does_not_matter(synthetic):
    predictor, truth = synthetic
    plain, scaled = (predictor.fit(range(20), labels[:20]) for labels in (truth, 100 * truth + 7))
    assert np.array(scaled.interval()) == pytest.approx(100 * np.array(plain.interval()) + 7)


def test_held_out_labels_steer_nothing(synthetic):
    predictor, truth = synthetic
    (before,) = holdouts(predictor, truth.tolist(), 20, 1, seed=3)
    changed = truth.copy()
    changed[before.rows] = 0
    (after,) = holdouts(predictor, changed.tolist(), 20, 1, seed=3)
    assert len(before.rows) == 180
    assert np.array_equal(before[2:], after[2:])


def test_a_diverged_run_does_not_decide_the_fit(synthetic):
    predictor, truth = synthetic
    assert correlate(predictor.fit(range(30), [0, *truth[1:30]]).mean, truth).spearman > 0.7


def test_awaiting_a_row_narrows_it_and_moves_no_mean(synthetic):
    posterior = synthetic[0].fit(range(10), synthetic[1][:10])
    after, variance = posterior.awaiting(50), posterior.variance[50]
    assert after.variance[50] == pytest.approx(1 / (1 / variance + 1 / posterior.noise))
    assert np.array_equal(after.mean, posterior.mean)


@pytest.mark.parametrize(
    "archs",
    [
        drawn("pit", 12),
        [AutoFormerArch(64, (1,), (ratio,)) for ratio in range(1, 9)],
        [AutoFormerArch(64, (1,) * depth, (4,) * depth) for depth in range(1, 60, 7)],
        [AutoFormerArch(64, (1,), (4 + step / 1e4,)) for step in range(8)],  # one and the same network
    ],
)
@pytest.mark.filterwarnings("error")
def test_odd_populations_give_finite_intervals(archs):
    low, high = (
        Predictor(block_kernels(BlockArrays(archs)), [np.ones(len(archs))]).fit(range(6), range(6)).interval()
    )
    assert np.isfinite(high - low).all() and (low < high).all()


@pytest.mark.parametrize(("labels", "words"), [([1, 2, 3, 4], "at least 5"), ([75.0] * 9, "all 9 .* are 75")])
def test_labels_that_teach_nothing_are_refused(synthetic, labels, words):
    with pytest.raises(VitlabError, match=words):
        synthetic[0].fit(range(len(labels)), labels)
