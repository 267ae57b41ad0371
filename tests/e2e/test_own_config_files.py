"""A key in a user's own config file counts as a typed one does."""

from types import SimpleNamespace

import pytest

from tests.e2e.commands import run_here
from tests.e2e.training_runs import STUDENT, on_pictures
from vitlab.cli import command
from vitlab.config.validation import parse_config
from vitlab.tasks.calibrate.start import _without_default_backbone
from vitlab.tasks.diagnose.source import CalibrationRun
from vitlab.tasks.train.fitting import Fitting


def own_files(root, **texts):
    for name, text in texts.items():
        path = root / "mine" / f"{name.replace('__', '/')}.yaml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return "--config-dir", "mine"


def experiment(base, text):
    return f"# @package _global_\ndefaults: [{base}, _self_]\n{text}\n"


def test_only_keys_in_the_users_own_text_are_stated(tmp_path, monkeypatch):
    specs = []
    monkeypatch.setattr(command, "start_job", specs.append)
    files = own_files(
        tmp_path,
        experiment__own=experiment("retrain", "seed: 0\ncheckpoint: null"),
        recipe__base="defaults: [retrain_cpu, _self_]\nflip: 0",
        recipe__own="defaults: [base, _self_]\nepochs: 3",
    )
    run_here(*files, "+experiment=own", "recipe=own", cwd=tmp_path).succeeded()
    assert specs[0].stated_keys == {"experiment", "recipe", "seed", "recipe.flip", "recipe.epochs"}


@pytest.mark.parametrize(("text", "expected"), [("recipe: {keep: last}", "last"), ("seed: 1", "best")])
def test_keep_in_a_file_holds_under_early_stopping(tmp_path, monkeypatch, text, expected):
    def stop(fitting, classifier, splits, recipe, seed):
        raise InterruptedError(f"keeps {recipe.keep}")

    monkeypatch.setattr(Fitting, "data", stop)
    files = own_files(tmp_path, experiment__own=experiment("retrain", text))
    keys = "+experiment=own", f"arch={STUDENT}", "recipe=retrain_tiny", "callbacks=early_stopping"
    assert f"keeps {expected}" in run_here(*files, *keys, *on_pictures(tmp_path), cwd=tmp_path).stderr


def test_an_ignored_key_in_a_file_is_refused(tmp_path):
    files = own_files(tmp_path, experiment__own=experiment("search_micro", "search: {pool: 50}"))
    run_here(*files, "+experiment=own", "logger=none", cwd=tmp_path).refused("search.pool would be ignored")


def job_of(base, text, root, monkeypatch, *keys):
    specs = []
    monkeypatch.setattr(command, "start_job", specs.append)
    files = own_files(root, experiment__own=experiment(base, text))
    run_here(*files, "+experiment=own", "dataset.root=photos", *keys, cwd=root).succeeded()
    return SimpleNamespace(spec=specs[0], note=print)


def test_a_checkpoint_in_a_file_replaces_the_experiments_backbone(tmp_path, monkeypatch):
    job = job_of("calibrate_small", "checkpoint: mine.ckpt", tmp_path, monkeypatch)
    config = parse_config(job.spec.config)
    assert config.backbone.name and _without_default_backbone(config, job).backbone.name is None


def test_a_seed_in_a_file_wins_over_the_calibration_runs(tmp_path, monkeypatch):
    for text, expected in (("seed: 0", 0), ("checkpoint: run", 7)):
        job = job_of("diagnose", text, tmp_path, monkeypatch)
        assert CalibrationRun(tmp_path, job.spec.config | {"seed": 7}).inherited(job).seed == expected
