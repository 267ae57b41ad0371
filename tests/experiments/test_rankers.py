"""The figures that docs/rankers.md gives, on the published tables."""

from dataclasses import astuple
from itertools import compress
from statistics import fmean

import pytest

from experiments.rankers import constants, guided, predictions
from experiments.rankers.forms import RECOMMENDED_FORM
from tests.e2e.commands import read_result, run_here
from tests.e2e.miniature import QUIET
from vitlab.benchmarks.suite import PUBLISHED_TASKS
from vitlab.proxies.recommended import Recommended

pytestmark = pytest.mark.usefixtures("published")


def test_the_recommended_score_is_the_form_that_is_fitted_and_no_space_steers_its_own_figure():
    tasks = [constants.Rows(task) for task in constants.TASKS.values()]
    fit, every = constants.Fit(RECOMMENDED_FORM, tasks), constants.EVERY_TASK
    assert fit.constants(every) == astuple(Recommended())
    shipped, params, _ = zip(*(rows.shipped_and_rivals() for rows in tasks), strict=True)
    assert fit.fitted(every) == pytest.approx(shipped)
    assert fmean(fit.left_out(every)) > fmean(params)

    # With a space's accuracies reversed, the same constants must give exactly the opposite ρ on it.
    tiny = constants.SPACES == "ood_tiny"
    assert tiny.sum() == 4
    for rows in compress(tasks, tiny):
        rows.ranks = -rows.ranks
    reversed_fit = constants.Fit(RECOMMENDED_FORM, tasks)
    assert reversed_fit.left_out(every)[tiny] == pytest.approx(-fit.left_out(every)[tiny])


@pytest.mark.parametrize(
    ("task", "labels", "least"),
    [
        *(("tiny", 20, 0.90), ("small", 20, 0.945), ("base", 20, 0.69)),
        *(("tiny", 50, 0.94), ("small", 50, 0.96), ("base", 50, 0.77)),
    ],
)
def test_the_predictor_ranks_covers_and_finds_nothing_in_noise(task, labels, least):
    spearman, coverage, shuffled = predictions.figures(PUBLISHED_TASKS[task], labels)
    assert spearman >= least and 0.85 <= coverage <= 0.95 and abs(shuffled) < 0.05


def test_the_commands_give_the_experiments_figures(tmp_path):
    def metrics(*overrides):
        run_here(*overrides, *QUIET, f"hydra.run.dir={len(overrides)}", cwd=tmp_path).succeeded()
        return read_result(tmp_path / str(len(overrides)))["metrics"]

    base = PUBLISHED_TASKS["base"]
    found = metrics("+experiment=predict", "benchmark=ood_base")
    assert (found["spearman"], found["coverage"]) == pytest.approx(predictions.figures(base, 50)[:2])
    found = metrics("+experiment=search_guided", "benchmark=ood_base", "seed=3")
    assert [found["regret"]] == guided.regrets(base, [3])


@pytest.mark.parametrize(("task", "most"), [("tiny", 0.03), ("small", 0.02), ("base", 0.06)])
def test_guided_search_ends_near_the_best(task, most):
    assert fmean(guided.regrets(PUBLISHED_TASKS[task])) <= most
