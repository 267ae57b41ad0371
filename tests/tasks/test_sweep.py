import errno

from tests.e2e.commands import run_folders, run_here
from tests.e2e.miniature import on_table
from vitlab.tasks.execution.dispatch import start_job


def test_a_job_that_fails_on_a_file_does_not_stop_the_others(tmp_path, monkeypatch):
    def first_fails(spec):
        if spec.config["seed"] == 0:
            raise OSError(errno.EIO, "Input/output error")
        start_job(spec)

    monkeypatch.setattr("vitlab.tasks.execution.sweep.start_job", first_fails)
    sweep = ("-m", "seed=0,1", "proxy.engine=closed_form", "hydra.sweep.dir=sweep")
    run_here(*sweep, *on_table(tmp_path), cwd=tmp_path).refused("1 of 2 jobs failed", "Input/output error")
    assert len(run_folders(tmp_path)) == 1
