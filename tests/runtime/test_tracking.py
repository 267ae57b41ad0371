import threading
from unittest import mock

import pytest
import wandb

from tests.e2e.commands import read_result, run_here
from tests.e2e.miniature import ARCHS, on_table
from vitlab.runtime.job import Job, JobSpec
from vitlab.runtime.tracking import ID_FILE, WandbRun, has_login

SERVER = "http://127.0.0.1:9"


@pytest.fixture
def init(monkeypatch):
    """Stands in for W&B, so that no service starts."""
    setup, init = mock.Mock(), mock.Mock()
    setup().settings = mock.Mock(mode="online", project=None, run_id=None, resume=None, base_url=SERVER)
    init.return_value.dir = "wandb/run/files"
    for name, stand_in in (("setup", setup), ("init", init), ("teardown", mock.Mock())):
        monkeypatch.setattr(wandb, name, stand_in)
    monkeypatch.setenv("WANDB_SILENT", "true")
    return init


@pytest.mark.parametrize("step", ["init", "log", "finish"])
def test_a_failure_keeps_the_local_results(tmp_path, init, step):
    (init if step == "init" else getattr(init.return_value, step)).side_effect = RuntimeError("broken\npipe")
    said = run_here(*on_table(tmp_path), "logger=wandb", "hydra.run.dir=run", cwd=tmp_path).succeeded()
    assert "W&B failed, and the results stay in the run folder: broken\n" in said
    assert read_result(tmp_path / "run")["metrics"]["n"] == len(ARCHS)


def test_a_server_that_cannot_be_reached_means_offline(tmp_path, init, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", "made-up")
    init.side_effect = [wandb.errors.CommError("no answer"), mock.DEFAULT]
    WandbRun(tmp_path, {}, mode=None, resumed=False).wait()
    assert [call.kwargs["mode"] for call in init.call_args_list] == ["online", "offline"]


def test_what_is_logged_while_connecting_arrives_in_order(tmp_path, init, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", "made-up")
    answered = threading.Event()
    init.side_effect = lambda **_: answered.wait(60) and mock.DEFAULT
    run, sent = WandbRun(tmp_path, {}, mode=None, resumed=False), init.return_value.log
    run.log_metrics({"loss": 1})
    run.log_metrics({"loss": 2})
    sent.assert_not_called()
    answered.set()
    run.log_metrics({"loss": 3})
    run.finish(failed=False)
    assert [call.args[0]["loss"] for call in sent.call_args_list] == [1, 2, 3]


def test_callbacks_find_the_run_started(tmp_path, init, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", "made-up")
    waits, wait = [], WandbRun.wait
    monkeypatch.setattr(WandbRun, "wait", lambda run: waits.append(wait(run)))
    for count, callbacks in enumerate([{}, {"mine": {"_target_": "hooks.Mine"}}]):
        config = {"logger": {"name": "wandb"}, "task": {"name": "retrain"}, "callbacks": callbacks}
        job = Job(JobSpec(config, str(tmp_path / str(count))), 0, mock.Mock(), print)
        with job.running():
            job.begin()
            assert len(waits) == count
        waits.clear()


def identity(init, folder, resumed):
    WandbRun(folder, {}, mode="offline", resumed=resumed)
    return init.call_args.kwargs["id"], init.call_args.kwargs.get("resume")


def test_only_a_continued_job_takes_its_folders_run(tmp_path, init):
    first, resume = identity(init, tmp_path, resumed=False)
    assert resume is None and identity(init, tmp_path, resumed=True) == (first, "allow")
    assert identity(init, tmp_path, resumed=False)[0] != first


@pytest.mark.parametrize("content", [None, b"", b"\xff\xfe", b"a/b"])
def test_without_a_usable_id_a_continued_job_starts_a_run(tmp_path, init, content):
    if content is not None:
        (tmp_path / ID_FILE).parent.mkdir()
        (tmp_path / ID_FILE).write_bytes(content)
    own, resume = identity(init, tmp_path, resumed=True)
    assert own.isalnum() and resume is None
    assert identity(init, tmp_path, resumed=True) == (own, "allow")


def test_the_users_own_id_holds(tmp_path, init):
    identity(init, tmp_path, resumed=False)
    wandb.setup().settings.run_id = "mine"
    assert [identity(init, tmp_path, resumed=True) for _ in range(2)] == [("mine", None), ("mine", "allow")]


@pytest.mark.parametrize(
    ("netrc", "found"),
    [("machine 127.0.0.1:9 login user password x", True), ("machine other password x", False), ("?", False)],
)
def test_a_login_is_one_for_this_server(tmp_path, monkeypatch, netrc, found):
    (tmp_path / "netrc").write_text(netrc)
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    assert has_login(SERVER) is found
