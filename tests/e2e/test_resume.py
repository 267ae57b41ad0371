import signal

import pytest

from tests.e2e.commands import finish, read_result, read_scores, run_here, started, wait_until
from tests.e2e.miniature import on_space, on_table
from vitlab.proxies.ranking import Ranking
from vitlab.storage.locations import cache_dir

COUNT = 100
# With this many images an architecture is a chunk of its own, so scores reach the cache one by one.
SLOW = ("proxy.num_inputs=96", "proxy.estimator=abs", f"benchmark.limit={COUNT}")


def stopped_while_scoring(overrides, number, cwd, scores):
    with started(*overrides, cwd=cwd, env={"OMP_NUM_THREADS": 1}) as process:
        wait_until(lambda: any(scores.rglob("*.json")), process)
        process.send_signal(number)
        return finish(process)


def test_a_killed_run_continues(tmp_path):
    overrides, folder = (*on_space(tmp_path), *SLOW, "hydra.run.dir=run"), tmp_path / "run"
    killed = stopped_while_scoring(overrides, signal.SIGKILL, tmp_path, cache_dir() / "scores")
    assert killed.status == -signal.SIGKILL
    assert not (folder / "result.json").exists()
    run_here(*overrides, "seed=1", cwd=tmp_path).refused(folder, "different config", "seed=0, not 1")

    said = run_here(*overrides, cwd=tmp_path).succeeded()
    result = read_result(folder)
    assert result["resumed"] is True
    assert 0 < result["metrics"]["from_cache"] < COUNT
    assert "Continuing the unfinished run" in said
    assert f"The cache served {result['metrics']['from_cache']} more" in said
    run_here(*overrides, "proxy.cache=false", "hydra.run.dir=whole", cwd=tmp_path).succeeded()
    assert read_scores(folder) == pytest.approx(read_scores(tmp_path / "whole"), rel=1e-6)


def test_sigterm_exits_143(tmp_path):
    overrides = (*on_space(tmp_path), *SLOW, "proxy.cache=false", "hydra.run.dir=run")
    outcome = stopped_while_scoring(overrides, signal.SIGTERM, tmp_path, tmp_path / "run/progress")
    assert (outcome.status, outcome.stderr) == (143, "")
    assert not (tmp_path / "run/result.json").exists()


@pytest.mark.parametrize("under_a_trainer", [[], ["trainer.enable_progress_bar=false"]])
def test_ctrl_c_says_how_to_continue(tmp_path, monkeypatch, under_a_trainer):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Ranking, "_measure", interrupted)
    outcome = run_here(*on_table(tmp_path), *under_a_trainer, cwd=tmp_path)
    assert outcome.status == 130
    assert "run again into the same folder" in outcome.stderr


def test_a_finished_run_is_left_alone(tmp_path):
    overrides, path = (*on_table(tmp_path), "hydra.run.dir=run"), tmp_path / "run/result.json"
    run_here(*overrides, cwd=tmp_path).succeeded()
    before = path.read_bytes()
    assert "already finished" in run_here(*overrides, cwd=tmp_path).succeeded()
    run_here(*overrides, "proxy.u=2", cwd=tmp_path).refused("proxy.u=1, not 2", "hydra.run.dir")
    assert path.read_bytes() == before
