"""torchrun as two nodes on loopback, and submitit's local executor."""

import os
import signal
import socket
from contextlib import ExitStack

import pytest

from tests.e2e.commands import finish, read_result, read_rows, read_scores, run, run_here, started, wait_until
from tests.e2e.miniature import on_space, on_table
from tests.e2e.training_runs import SMALL, STUDENT, assert_identical, on_pictures, weights
from tests.e2e.wandb_server import serving

SUBMIT = ("-m", "hydra/launcher=submitit_local", "hydra.sweep.dir=sweep")
AS_TORCHRUN = {"TORCHELASTIC_RUN_ID": "0", "RANK": "0", "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "1"}


def on_two_nodes(*overrides, cwd):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = f"-m torch.distributed.run --nnodes 2 --master-addr 127.0.0.1 --master-port {port} --node-rank"
    with ExitStack() as stack:
        nodes = [
            stack.enter_context(started(*overrides, cwd=cwd, python=[*torchrun.split(), rank]))
            for rank in "01"
        ]
        outcomes = list(map(finish, nodes))
    assert [outcome.status for outcome in outcomes] == [0, 0], outcomes
    return [outcome.stdout for outcome in outcomes]


def test_two_nodes_train_as_two_processes_do(tmp_path):
    overrides = (
        "+experiment=retrain",
        f"arch={STUDENT}",
        *SMALL,
        *on_pictures(tmp_path),
        "trainer.accelerator=cpu",
    )
    first, second = on_two_nodes(*overrides, "hydra.run.dir=nodes", cwd=tmp_path)
    assert first.count("Epoch 2 of 2") == 1 and "Epoch" not in second
    run(*overrides, "trainer.devices=2", "hydra.run.dir=local", cwd=tmp_path, python=[]).succeeded()
    assert_identical(weights(tmp_path / "nodes/model.ckpt"), weights(tmp_path / "local/model.ckpt"))
    assert read_result(tmp_path / "nodes")["metrics"]["n"] == 7


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ([], "hydra.run.dir"),
        (["-m", "seed=0,1"], "submitit"),
        (["trainer.devices=4", "hydra.run.dir=run"], "started 1"),
        (["+experiment=predict", "hydra.run.dir=run"], "one process"),
    ],
)
def test_what_torchrun_cannot_run_is_refused(tmp_path, monkeypatch, overrides, words):
    for name, value in AS_TORCHRUN.items():
        monkeypatch.setenv(name, value)
    run_here(*on_table(tmp_path), *overrides, cwd=tmp_path).refused(words)


def test_a_bad_config_reaches_no_queue(tmp_path):
    run_here(*on_table(tmp_path), "proxy.u=1,0", *SUBMIT, cwd=tmp_path).refused("proxy.u=0")
    assert not (tmp_path / "sweep").exists()


def test_a_submitted_sweep_is_summarised_with_its_failures(tmp_path):
    overrides = "+experiment=predict", *on_table(tmp_path), "predict.labels=6,50"
    run(*overrides, *SUBMIT, cwd=tmp_path).refused("1 of 2 jobs failed", "predict.labels=50")
    summary = read_rows(tmp_path / "sweep/summary.csv")
    assert [(row["predict.labels"], row["status"]) for row in summary] == [("6", "done"), ("50", "failed")]


def test_a_requeued_job_continues(tmp_path):
    (hooks := tmp_path / "hooks").mkdir()
    (hooks / "my_proxy.py").write_text(
        "import os, pathlib, time\n"
        "def slow(network, batch, calls=[]):\n"
        "    calls.append(0)\n"
        "    if len(calls) == 3 and not os.path.exists('pid'):\n"
        "        pathlib.Path('pid').write_text(str(os.getpid()))\n"
        "        time.sleep(600)\n"
        "    return network(batch.images).std()\n"
    )
    overrides = *on_space(tmp_path), "benchmark.limit=6", "proxy.cache=false", "proxy.num_inputs=16"
    overrides += ("+proxy.function=hooks.my_proxy.slow",)
    with (
        serving() as wandb,
        started(*overrides, "logger=wandb", *SUBMIT, cwd=tmp_path, env=wandb.env) as process,
    ):
        wait_until(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text(), process)
        os.kill(int((tmp_path / "pid").read_text()), signal.SIGUSR2)  # as SLURM does before it stops a job
        finish(process).succeeded()
    result = read_result(tmp_path / "sweep/0")
    assert (result["resumed"], result["metrics"]["from_cache"]) == (True, 2)
    (only_run,) = wandb.histories
    assert len(list(tmp_path.glob(f"sweep/0/wandb/run-*-{only_run}"))) == 2
    assert wandb.rows(only_run)[0]["from_cache"] == 2
    run(*overrides, "hydra.run.dir=whole", cwd=tmp_path).succeeded()
    assert read_scores(tmp_path / "sweep/0") == read_scores(tmp_path / "whole")


def test_a_submitted_search_that_waits_for_its_sheet_has_not_failed(tmp_path):
    run("+experiment=search_guided", "search.sheet=a.csv", "logger=none", *SUBMIT, cwd=tmp_path).succeeded()
    assert read_rows(tmp_path / "a.csv")
    assert read_rows(tmp_path / "sweep/summary.csv") == [{"job": "0", "status": "waiting"}]
