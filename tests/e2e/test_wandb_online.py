"""W&B's own client against a stand-in server."""

import os
import shlex
import subprocess
import sys

import pytest

from tests.e2e.commands import PATIENCE_SECONDS, ROOT, finish, read_result, started, wait_until
from tests.e2e.miniature import on_table
from tests.e2e.wandb_server import serving

TWO_STARTS = """
import sys
from pathlib import Path
from vitlab.runtime.console import set_up_console
from vitlab.runtime.tracking import WandbRun

set_up_console()
for start in (0, 1):
    run = WandbRun(Path.cwd(), {}, mode=sys.argv[1], resumed=bool(start))
    for step in (1, 2):
        run.log_metrics({"loss": 10 * start + step})
    run.finish(failed=not start)
"""


@pytest.fixture
def server():
    with serving() as server:
        yield server


@pytest.mark.parametrize("mode", ["online", "offline"])
def test_a_continued_run_has_one_history(tmp_path, server, mode):
    def python(*arguments):
        env = {name: value for name, value in (os.environ | server.env).items() if value is not None}
        options = {"cwd": tmp_path, "env": env | {"PYTHONPATH": str(ROOT)}, "timeout": PATIENCE_SECONDS}
        return subprocess.check_output([sys.executable, *arguments], text=True, **options)

    said = python("-c", TWO_STARTS, mode)
    if mode == "offline":
        assert not server.histories
        python("-m", *shlex.split(said.rpartition("To upload: ")[2]))
    (run,) = server.histories
    assert [(row["_step"], row["loss"]) for row in server.rows(run)] == [(0, 1), (1, 2), (2, 11), (3, 12)]


def test_a_job_does_not_wait_for_the_server(tmp_path, server):
    server.answering.clear()
    keys = *on_table(tmp_path), "proxy=params", "logger=wandb", "hydra.run.dir=run"
    with started(*keys, cwd=tmp_path, env=server.env) as process:
        wait_until((tmp_path / "run/result.json").exists, process)
        server.answering.set()
        said = finish(process).succeeded()
    (run,) = server.histories
    assert said.index("Report:") < said.index(
        f"W&B run: {server.env['WANDB_BASE_URL']}/team/vitlab/runs/{run}"
    )
    assert server.rows(run)[0]["spearman"] == read_result(tmp_path / "run")["metrics"]["spearman"]
