import torch

from vitlab.calibration.arms import ALL, BASELINE, DIM, TOKEN, Arm
from vitlab.calibration.shipping import Entry, choose

CONTROL, FOLDED = DIM.control, Arm(("token", "dim", "fold_back"))


def shipped(rights):
    """`rights` has how many of 400 images each arm gets right. Two passes cost twice as much."""
    entries = {
        arm: Entry(torch.arange(400) < count, 200 if arm in (TOKEN, ALL) else 100)
        for arm, count in rights.items()
    }
    choice = choose(entries, "400 validation images")
    return choice.arm, " ".join(choice.reasons)


def test_the_most_accurate_ships_be_it_a_control():
    arm, said = shipped({BASELINE: 200, CONTROL: 204, DIM: 202})
    assert arm == CONTROL and "51.00% on 400 validation images, and the baseline 50.00%" in said


def test_a_tie_goes_to_the_cheaper_and_then_to_the_shorter():
    assert shipped({BASELINE: 200, ALL: 220, FOLDED: 220})[0] == FOLDED
    assert shipped({BASELINE: 200, FOLDED: 220, DIM: 220})[0] == DIM
    arm, said = shipped({BASELINE: 200, CONTROL: 200, DIM: 100})
    assert arm == BASELINE and "too high" not in said


def test_two_passes_ship_only_for_a_clear_win_and_with_their_cost():
    arm, said = shipped({BASELINE: 200, ALL: 222, FOLDED: 220})
    assert arm == FOLDED and "within noise" in said
    arm, said = shipped({BASELINE: 200, ALL: 240, FOLDED: 220})
    assert arm == ALL and "beyond noise, and costs 2.00 times as much" in said


def test_ruined_arms_leave_the_baseline_and_a_reason():
    for rights in ({BASELINE: 200, CONTROL: 20, ALL: 30}, {BASELINE: 200}):
        arm, said = shipped(rights)
        assert arm == BASELINE and "lower recipe.lr" in said
