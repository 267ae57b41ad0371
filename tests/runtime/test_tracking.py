from unittest import mock

import pytest
import wandb

from tests.e2e.commands import read_result, run_here
from tests.e2e.miniature import ARCHS, on_table
from vitlab.runtime.tracking import WandbRun, has_login

SERVER = "http://127.0.0.1:9"


@pytest.fixture
def init(monkeypatch):
    """Stands in for W&B, so that no service starts."""
    setup, init = mock.Mock(), mock.Mock()
    setup().settings = mock.Mock(mode="online", project=None, base_url=SERVER)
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
    WandbRun(tmp_path, {}, mode=None)
    assert [call.kwargs["mode"] for call in init.call_args_list] == ["online", "offline"]


@pytest.mark.parametrize(
    ("netrc", "found"),
    [("machine 127.0.0.1:9 login user password x", True), ("machine other password x", False), ("?", False)],
)
def test_a_login_is_one_for_this_server(tmp_path, monkeypatch, netrc, found):
    (tmp_path / "netrc").write_text(netrc)
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    assert has_login(SERVER) is found
