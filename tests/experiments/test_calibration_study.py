import numpy as np
import pytest

from experiments.calibration_study import choices, runs
from experiments.calibration_study.runs import Record
from experiments.calibration_study.tables import PAIRS, difference_table, seed_table


def record(**right):
    """Ten images, of which each arm gets the first few right; five unless stated."""
    counts = {arm: 5 for pair in PAIRS for arm in pair} | right
    bits = {arm: np.packbits(np.arange(10) < count).tobytes().hex() for arm, count in counts.items()}
    return Record(["trainer.precision=32-true"], {"n": 10}, {}, bits)


def test_differences_are_those_worked_out_on_paper():
    seeds = {"seed_0": record(token=6, dim=10, all=0), "seed_1": record(token=8, dim=10, all=0)}
    rows = {tuple(row[:2]): row[2:] for row in difference_table(seeds).rows}
    # The images gain 100, 50, 50 and seven times 0; the seeds 10 and 30. t is 2.262 and 12.706.
    *figures, verdict = rows["token", "control_1"]
    assert figures == pytest.approx([20, 2.262 * (11_000 / 9 / 10) ** 0.5, 127.06], rel=1e-3)
    assert (verdict, rows["dim", "control_1"][-1], rows["all", "control_2"][-1]) == (
        "unclear",
        "gain",
        "drop",
    )
    assert seed_table(seeds).rows[0] == ["token", 60, 80, 70]


def test_one_seed_shows_no_gain():
    assert {row[-1] for row in difference_table({"seed_0": record(dim=10)}).rows} == {"unclear"}


def test_settings_are_chosen_on_validation_images(tmp_path, monkeypatch):
    def run_all(root, precision, runs, at_once):
        assert all("evaluate.split=val" in overrides for overrides in runs.values())
        metrics = {
            name: {"top1/dim_control": 0, "top1/dim": "heavy" in name, "top1/token": "late" in name}
            for name in runs
        }
        return {name: Record([], metrics[name], {}, {}) for name in runs}

    monkeypatch.setattr(choices, "run_all", run_all)
    assert choices.tune(tmp_path, "32-true")[1] == ["heavy", "late"]


def test_the_study_continues_from_its_records_without_a_run(tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "launch", lambda folder, *_: pytest.fail(f"{folder.name} ran again"))
    _, changes = choices.tune(tmp_path, "32-true")
    seed = {"seed_2": ("seed=2", *choices.overrides(changes))}
    assert runs.run_all(tmp_path, "32-true", seed, 1) == runs.recorded("seed_2")
