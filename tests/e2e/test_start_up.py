"""A command imports only what it needs, and its numbers do not wait for its figures."""

import pytest

from tests.e2e.commands import read_rows, read_scores, run, run_here
from tests.e2e.miniature import ARCHS, QUIET, on_table
from vitlab.reports import figures

LARGE = {"hydra", "numpy", "torch", "scipy", "matplotlib", "wandb", "lightning", "timm", "sympy"}
REPORTING = {"hydra", "numpy", "scipy", "matplotlib"}


def large_imports(*arguments, cwd):
    outcome = run(*arguments, cwd=cwd, python=["-X", "importtime"])
    assert outcome.status == 0, outcome
    return LARGE & {line.rpartition("|")[2].strip().partition(".")[0] for line in outcome.stderr.splitlines()}


def test_the_list_of_experiments_needs_no_large_library(tmp_path):
    assert large_imports(cwd=tmp_path) == set()


@pytest.mark.parametrize(
    ("keys", "more"),
    [((), {"torch"}), (("proxy=recommended", "trainer.accelerator=auto", "logger=wandb"), {"wandb"})],
)
def test_a_ranking_needs_no_lightning_and_one_by_shapes_no_torch(tmp_path, keys, more):
    assert large_imports(*on_table(tmp_path), *keys, cwd=tmp_path) == REPORTING | more


def test_inspect_needs_no_torch(tmp_path):
    keys = "+experiment=inspect", f"arch='{ARCHS[0].text}'", *QUIET
    assert large_imports(*keys, cwd=tmp_path) == {"hydra", "numpy"}


@pytest.mark.parametrize("proxy", ["entropy", "synflow", "recommended"])
def test_a_trainer_changes_no_score(tmp_path, proxy):
    keys = *on_table(tmp_path), f"proxy={proxy}", *(["proxy.cache=false"] if proxy != "recommended" else [])
    run_here(*keys, "hydra.run.dir=plain", cwd=tmp_path).succeeded()
    said = run_here(*keys, "trainer.profiler=simple", "hydra.run.dir=trainer", cwd=tmp_path).succeeded()
    assert "predict_step" in said
    assert read_scores(tmp_path / "plain") == read_scores(tmp_path / "trainer")


def test_the_numbers_come_before_the_figure(tmp_path, monkeypatch):
    def interrupted(figure):
        raise KeyboardInterrupt

    monkeypatch.setattr(figures, "as_png", interrupted)
    outcome = run_here(*on_table(tmp_path), "hydra.run.dir=run", cwd=tmp_path)
    assert outcome.status == 130 and "The top pick's accuracy" in outcome.stdout
    assert len(read_rows(tmp_path / "run/scores.csv")) == len(ARCHS)
    assert not (tmp_path / "run/result.json").exists()
