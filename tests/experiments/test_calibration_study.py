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


def test_an_arm_leaves_its_default_only_for_a_clearly_better_value_and_sees_no_test_image():
    gains = {
        "control_1": ("recipe.lr=5e-4", 30),
        "dim": ("calibration.dim.weight=5", 30),
        "dim_unmasked": ("calibration.no_mask.weight=5", 1),
    }

    class Runs:
        def record(self, name, draw, seed, keys, shares):
            assert not draw.test
            right = dict.fromkeys(choices.CANDIDATES, 50)
            right |= {arm: 50 + gain * (key in keys) for arm, (key, gain) in gains.items()}
            bits = {arm: np.packbits(np.arange(100) < count).tobytes().hex() for arm, count in right.items()}
            return Record([], [], "dim", {}, {}, 100, bits, {})

    keys, trials = choices.tune(Runs())
    assert {"recipe.lr=5e-4", "calibration.dim.weight=5", "calibration.no_mask.weight=1"} <= set(keys)
    arms = [row[0] for row in trials.rows]
    assert {arms.count(arm) for arm in arms} == {3}
