import json
import socket
from itertools import product

import pytest

from tests.e2e.commands import read_result, read_rows, read_scores, run, run_folders, run_here
from tests.e2e.miniature import ARCHS, on_table
from tests.e2e.wandb_files import read_offline_run
from vitlab.errors import VitlabError
from vitlab.runtime.job import JobSpec
from vitlab.tasks.execution import sweep

US, FEATURES = ("1", "4", "8", "16"), ("m1+m2", "mhsa_out+m1+m2")


@pytest.fixture(autouse=True)
def no_wandb_server(monkeypatch):
    """The port is held, but nothing listens on it."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "*")
        yield


def test_a_sweep_shares_one_pass_and_one_group(tmp_path):
    table = on_table(tmp_path)
    swept = (f"proxy.u={','.join(US)}", f"proxy.features={','.join(FEATURES)}")
    said = run("-m", "+experiment=proxy_tiny", *table, "logger=wandb", *swept, cwd=tmp_path).succeeded()
    folders, grid = run_folders(tmp_path), list(product(US, FEATURES))
    metrics = [read_result(folder)["metrics"] for folder in folders]
    assert [job["from_cache"] for job in metrics] == [0] + [len(ARCHS)] * 7
    assert [job["scoring_seconds"] > 0 for job in metrics] == [True] + [False] * 7
    assert said.count(f"The cache served all {len(ARCHS)} scores") == 7

    assert said.count("Sweep summary") == 1
    assert said.partition("Sweep summary")[2].count(" done") == 8
    summary = read_rows(folders[0].parent / "summary.csv")
    assert [(row["proxy.u"], row["proxy.features"]) for row in summary] == grid
    assert [float(row["spearman"]) for row in summary] == [job["spearman"] for job in metrics]

    runs = [read_offline_run(folder) for folder in folders]
    assert len({job.id for job in runs}) == len({job.name for job in runs}) == 8
    assert {job.group for job in runs} == {"/".join(folders[0].parts[-3:-1])}
    assert [(str(job.config["proxy"]["u"]), job.config["proxy"]["features"]) for job in runs] == grid
    assert [job.logged["spearman"] for job in runs] == [job["spearman"] for job in metrics]

    for folder, (u, features) in zip(folders, grid, strict=True):
        alone = tmp_path / "alone" / folder.name
        settings = (f"proxy.u={u}", f"proxy.features={features}", "proxy.cache=false")
        run_here(*table, *settings, f"hydra.run.dir={alone}", cwd=tmp_path).succeeded()
        assert read_result(alone)["metrics"]["from_cache"] == 0
        assert read_scores(folder) == pytest.approx(read_scores(alone), rel=1e-7)


def test_a_failed_job_does_not_stop_its_sweep(tmp_path):
    outcome = run_here(*on_table(tmp_path), "proxy.u=27,2", "hydra.run.dir=sweep", "-m", cwd=tmp_path)
    outcome.refused("1 of 2 jobs failed", "proxy.u=27", "1 to 26")
    summary = read_rows(tmp_path / "sweep/summary.csv")
    assert [(row["proxy.u"], row["status"]) for row in summary] == [("27", "failed"), ("2", "done")]
    assert {path.name for path in (tmp_path / "sweep").iterdir()} == {"1", "multirun.yaml", "summary.csv"}


def test_without_a_login_the_run_is_kept_offline(tmp_path):
    overrides = (*on_table(tmp_path), "logger=wandb", "hydra.run.dir=run")
    said = run(*overrides, cwd=tmp_path, env={"WANDB_MODE": None}).succeeded()
    assert "W&B is offline because there is no login" in said
    assert "API key" not in said

    folder = tmp_path / "run"
    offline, metrics = read_offline_run(folder), read_result(folder)["metrics"]
    assert f"wandb sync {offline.files.parent}" in said
    assert (offline.project, offline.group, offline.exit_code) == ("vitlab", "", 0)
    assert offline.config["proxy"]["features"] == "mhsa_out+m1+m2"
    assert {name: offline.logged.get(name) for name in metrics} == metrics
    table = json.loads((offline.files / offline.logged["tables/scores.path"]).read_text())
    assert table["columns"] == ["arch", "params", "flops", "score", "accuracy"]
    assert {row[0]: row[3] for row in table["data"]} == read_scores(folder)
    figure = offline.files / offline.logged["figures/scores.path"]
    assert figure.read_bytes() == (folder / "scores.png").read_bytes()


def test_a_crash_ends_a_sweep_but_leaves_its_summary(tmp_path, monkeypatch):
    def start_job(spec, start=sweep.start_job):
        if spec.config["seed"] == 1:
            raise RuntimeError("out of memory")
        start(spec)

    monkeypatch.setattr(sweep, "start_job", start_job)
    with pytest.raises(RuntimeError, match="out of memory"):
        run_here("-m", *on_table(tmp_path), "seed=0,1,2", "hydra.sweep.dir=sweep", cwd=tmp_path)
    assert [row["status"] for row in read_rows(tmp_path / "sweep/summary.csv")] == ["done", "failed"]


def test_jobs_that_a_launcher_never_started_are_not_passed_over(tmp_path):
    run_here(*on_table(tmp_path), "hydra.run.dir=sweep/0", cwd=tmp_path).succeeded()
    config = json.loads((tmp_path / "sweep/0/run.json").read_text())["config"]
    planned = sweep.Sweep(tmp_path / "sweep", [config] * 3)
    planned.expect_outcomes()
    planned.outcomes.write(0, JobSpec(config, str(tmp_path / "sweep/0")), None)
    with pytest.raises(VitlabError, match=r"only 1 of 3 jobs .*\(cancelled\)"):
        planned.finish(RuntimeError("cancelled"))
    assert len(read_rows(tmp_path / "sweep/summary.csv")) == 1
