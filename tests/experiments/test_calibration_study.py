import numpy as np
import pytest

from experiments.calibration_study import choices
from experiments.calibration_study.runs import Record
from experiments.calibration_study.tables import arm_table, cell_table

NAMES = "baseline", "control_1", "dim", "mixup_1", "averaging_1"


def record(shipped="dim", validation=None, **right):
    """Ten test images, of which each arm gets the first few right; five unless stated."""
    bits = {arm: np.packbits(np.arange(10) < right.get(arm, 5)).tobytes().hex() for arm in NAMES}
    return Record([], [], shipped, dict.fromkeys(NAMES, 50) | (validation or {}), {}, 10, bits, {})


def test_differences_are_from_the_rival_that_validation_prefers():
    seeds = [
        record(dim=8, mixup_1=7, averaging_1=10, validation={"mixup_1": 60}),
        record(dim=6, shipped="control_1", baseline=4),
    ]
    rows = {row[0]: row[1:] for row in arm_table({("vit", "photos"): seeds}).rows}
    # Over the control it gains 30 and 10, over the best rival 10 and 10. For two values t is 12.706.
    assert rows["+Dim"] == pytest.approx([70, 20, 127.06, 10, 0, 1], abs=0.01)
    assert rows["Shipped"][:2] == [65, 15]
    (cell,) = cell_table({("vit", "photos"): seeds}).rows
    assert (*cell[2:4], *cell[6:]) == (pytest.approx(45), 20, 15, "dim control_1")


def test_each_arm_gets_its_own_best_value_without_a_test_image():
    class Runs:
        def record(self, name, draw, seed, keys, shares):
            assert not draw.test
            liked = {"control_1": "recipe.lr=5e-4", "dim": "calibration.dim.weight=1"}
            arms = "control_1", "class_targets", *choices.CANDIDATES
            return record(validation={arm: liked.get(arm) in keys for arm in arms})

    keys, trials = choices.tune(Runs())
    assert {"recipe.lr=5e-4", "calibration.dim.weight=1", "calibration.no_mask.weight=0.01"} <= set(keys)
    arms = [row[0] for row in trials.rows]
    assert {arms.count(arm) for arm in arms} == {3}
