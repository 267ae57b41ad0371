"""A command that is repeated into the folder of a finished or a stopped run."""

import json
import shutil

import pytest
from PIL import Image

from tests.e2e.commands import read_result, read_scores, run, run_here
from tests.e2e.miniature import on_table
from tests.e2e.training_runs import SMALL, STUDENT, on_pictures
from vitlab.storage.locations import conf_dir


def add_an_image(root):
    first, second = sorted((root / "test/a").iterdir())[:2]
    Image.blend(*(Image.open(path).convert("RGB").resize((20, 20)) for path in (first, second)), 0.5).save(
        root / "test/a/added.png"
    )


CHANGES = {
    "added": add_an_image,
    "deleted": lambda root: next((root / "test/a").iterdir()).unlink(),
    "class deleted": lambda root: shutil.rmtree(root / "test/b"),
    "split deleted": lambda root: shutil.rmtree(root / "test"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_finished_run_on_changed_images_is_refused(tmp_path, change):
    command = "+experiment=retrain", f"arch={STUDENT}", *SMALL, *on_pictures(tmp_path), "hydra.run.dir=run"
    run_here(*command, cwd=tmp_path).succeeded()
    before = {path: path.read_bytes() for path in (tmp_path / "run").glob("*.*")}
    assert "already finished" in run_here(*command, cwd=tmp_path).succeeded()
    CHANGES[change](tmp_path / "pictures")
    outcome = run_here(*command, cwd=tmp_path)
    outcome.refused("differed from today's")
    assert "top-1" not in outcome.stdout.lower()
    assert before == {path: path.read_bytes() for path in (tmp_path / "run").glob("*.*")}


def test_a_finished_sweep_checks_its_inputs_whatever_its_processes(tmp_path):
    keys = "dataset=folder", on_pictures(tmp_path)[1], "trainer.devices=1,2", "hydra.sweep.dir=sweep"
    command = "-m", *on_table(tmp_path), "benchmark.limit=4", *keys
    run(*command, cwd=tmp_path).succeeded()
    assert run(*command, cwd=tmp_path).succeeded().count("already finished") == 2
    for path in (tmp_path / "pictures").glob("*/*/*"):
        Image.open(path).convert("RGB").point(lambda value: 255 - value).save(path)
    run(*command, cwd=tmp_path).refused("2 of 2 jobs failed", "images differed")


def test_a_stopped_run_keeps_its_values_when_a_default_has_changed(tmp_path):
    table, path = on_table(tmp_path), tmp_path / "run/run.json"
    run_here(*table, "proxy.u=2", "hydra.run.dir=run", cwd=tmp_path).succeeded()
    scores, record = read_scores(tmp_path / "run"), json.loads(path.read_text())
    # As a release would have left it in which 2 was the default, and which lacked a key and a group.
    record["overrides"].remove("proxy.u=2")
    del record["config"]["proxy"]["noise"], record["config"]["callbacks"], record["file_keys"]
    path.write_text(json.dumps(record))
    (tmp_path / "run/result.json").unlink()
    run_here(*table, "proxy.u=1", "hydra.run.dir=run", cwd=tmp_path).refused("proxy.u=2, not 1")
    assert "proxy.u=2, not 1" in run_here(*table, "hydra.run.dir=run", cwd=tmp_path).succeeded()
    assert read_result(tmp_path / "run")["resumed"]
    assert read_scores(tmp_path / "run") == scores


@pytest.mark.parametrize("edited", ["proxy: {u: 3}", "seed: 0"])
def test_an_edit_of_the_users_own_experiment_is_a_different_run(tmp_path, edited):
    (path := tmp_path / "mine/experiment/own.yaml").parent.mkdir(parents=True)
    command = "--config-dir=mine", "+experiment=own", *on_table(tmp_path), "hydra.run.dir=run"
    path.write_text("# @package _global_\nproxy: {u: 2}")
    run_here(*command, cwd=tmp_path).succeeded()
    path.write_text(f"# @package _global_\n{edited}")
    run_here(*command, cwd=tmp_path).refused("different config", "proxy.u=2")


def test_an_edit_in_the_users_copy_of_all_config_files_is_a_different_run(tmp_path):
    path = shutil.copytree(conf_dir(), tmp_path / "copy") / "config.yaml"
    command = "--config-path", path.parent, *on_table(tmp_path), "hydra.run.dir=run"
    run_here(*command, cwd=tmp_path).succeeded()
    path.write_text(path.read_text().replace("seed: 0", "seed: 1"))
    run_here(*command, cwd=tmp_path).refused("seed=0, not 1")


@pytest.mark.parametrize("name", ["scores.csv", "scores.png"])
def test_a_result_never_replaces_a_file_that_the_user_had_there(tmp_path, name):
    command = *on_table(tmp_path), "hydra.run.dir=."
    (tmp_path / name).write_text("mine")
    for _ in range(2):
        run_here(*command, cwd=tmp_path).refused(name, "would be lost")
        assert (tmp_path / name).read_text() == "mine"
    (tmp_path / name).rename(tmp_path / "moved")
    run_here(*command, cwd=tmp_path).succeeded()
    assert read_result(tmp_path)["resumed"]
