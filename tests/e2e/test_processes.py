import pytest

from tests.e2e.commands import read_rows, read_scores, run, run_folders, run_here
from tests.e2e.miniature import on_table
from tests.e2e.wandb_files import read_offline_run

# Unlike the softmax, this estimator tells weights and inputs apart.
UNCACHED = ("proxy.estimator=abs", "proxy.cache=false", "benchmark.limit=11")


def test_two_processes_equal_one(tmp_path):
    overrides = (*on_table(tmp_path), *UNCACHED)
    said = run(*overrides, "trainer.devices=2", "logger=wandb", cwd=tmp_path).succeeded()
    (folder,) = (tmp_path / "outputs").glob("*/*")
    assert said.count("Best architectures") == said.count("Ranking 11") == 1
    assert read_offline_run(folder).logged["n"] == 11
    run_here(*overrides, "hydra.run.dir=one", cwd=tmp_path).succeeded()
    assert read_scores(folder) == pytest.approx(read_scores(tmp_path / "one"), rel=1e-6)


def test_two_processes_in_a_sweep_with_the_flag_last(tmp_path):
    said = run(*on_table(tmp_path), *UNCACHED, "trainer.devices=2,1", "--multirun", cwd=tmp_path).succeeded()
    two, one = run_folders(tmp_path)
    assert (said.count("Ranking 11"), said.count("Sweep summary")) == (2, 1)
    assert read_scores(two) == pytest.approx(read_scores(one), rel=1e-6)
    summary = read_rows(two.parent / "summary.csv")
    assert [(row["trainer.devices"], row["n"]) for row in summary] == [("2", "11"), ("1", "11")]


def test_two_processes_report_bad_input_once(tmp_path):
    run(*on_table(tmp_path), "trainer.devices=2", "proxy.u=27", cwd=tmp_path).refused("proxy.u=27", "1 to 26")
    assert not (tmp_path / "outputs").exists()


@pytest.mark.parametrize("processes", [1, 2])
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("open('vanished.txt')", "vanished.txt: No such file or directory"),
        (
            "raise torch.OutOfMemoryError",
            "the device is out of memory; free some, or lower this task's batch size",
        ),
    ],
)
def test_a_fault_of_the_system_is_one_message(tmp_path, processes, fault, message):
    (tmp_path / "faulty.py").write_text(
        "from vitlab.tasks.execution import dispatch\n"
        f"import torch\ndef fail(*arguments): {fault}\ndispatch.publish = fail\n"
        "def mine(network, batch):\n"
        "    return network(batch.images).std()\n"
    )
    options = "+proxy.function=faulty.mine", f"trainer.devices={processes}"
    outcome = run(*on_table(tmp_path), *options, cwd=tmp_path)
    assert (outcome.status, outcome.stderr) == (1, f"vitlab: {message}\n")
