"""Every task and every proxy on the simulated GPU, by the checks that `make gpu-check` runs on a real one."""

import math

import pytest
import torch

from experiments.gpu_check.__main__ import main
from experiments.gpu_check.checks import Checker, compared
from experiments.gpu_check.commands import COMMANDS, timed_commands
from experiments.gpu_check.scores import score_checks
from vitlab.config.tasks import TASKS
from vitlab.training import classifier


@pytest.fixture(scope="module")
def checker(tmp_path_factory):
    return Checker(tmp_path_factory.mktemp("commands"), "simulated")


def test_every_task_has_a_command():
    assert TASKS.keys() <= COMMANDS.keys()


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_gives_the_cpus_result_and_no_training_step_waits(checker, name):
    assert not checker.compared(name).faults


def test_every_proxy_gives_the_cpus_scores_and_repeats():
    checks = list(score_checks("simulated"))
    assert len(checks) > 10 and [str(check) for check in checks if check.faults] == []


def test_the_timed_commands_run(checker):
    assert [check for each in timed_commands(False) if (check := checker.timed(*each)).faults] == []


def test_a_step_that_reads_its_loss_is_found(tmp_path, monkeypatch):
    plain = classifier.label_loss

    def reading(logits, targets):
        assert plain(logits, targets).isfinite()
        return plain(logits, targets)

    monkeypatch.setattr(classifier, "label_loss", reading)
    (fault,) = Checker(tmp_path, "simulated").compared("retrain").faults
    assert fault.startswith(f"a training step waits at {__file__}")


@pytest.mark.parametrize("found", [{"a": 1.0, "b": 2.1}, {"a": 1.0}, {"a": 1.0, "b": math.nan}])
def test_other_results_fail(found):
    assert compared("", {"a": 1.0, "b": 2.0}, found, 0.01).faults


def test_without_a_gpu_it_says_so(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert "no CUDA GPU" in main([])
