import pytest
import torch

from vitlab.calibration.arms import compared_arms, training_order
from vitlab.calibration.intervals import Difference, paired_difference, verdict
from vitlab.calibration.settings import Calibration

EXTRAS = ("random_masks", "no_mask", "fold_back")


def test_the_interval_by_hand():
    """Of 98 images, 14 are won and 4 lost: 0.1 ± 1.96 · √((0.2 - 0.01) / 100)."""
    right, rival = torch.arange(98) < 64, torch.arange(98).roll(14) < 54
    assert paired_difference(right, rival) == pytest.approx((1000 / 98, 1.4567, 18.5433), abs=1e-3)
    assert paired_difference(right, right).low < 0 < paired_difference(right, right).high


def test_intervals_cover_the_truth_about_95_times_in_100():
    draws = torch.rand(2000, 300, generator=torch.Generator().manual_seed(0))
    found = [paired_difference(row < 0.70, (row > 0.06) & (row < 0.73)) for row in draws]
    assert 0.935 < sum(low <= 3 <= high for _, low, high in found) / len(found) < 0.975


@pytest.mark.parametrize(
    ("gain", "words"),
    [
        ((3, 2, 4), "a gain of 3.00 points (95% interval +2.00 to +4.00)"),
        ((0.2, -0.1, 0.5), "a gain of 0.20 points, within noise"),
        ((-0.2, -0.5, 0.1), "a drop of 0.20 points, within noise"),
        ((-2, -3, -1), "a drop of 2.00 points (95%"),
        ((0, -1, 1), "no difference"),
    ],
)
def test_a_drop_is_called_a_drop(gain, words):
    assert words in verdict("+Dim", Difference(*gain))


def test_an_arm_of_any_length_has_rivals_of_that_length():
    arms = training_order(compared_arms(Calibration(extras=(*EXTRAS, "mixup", "averaging"))))
    rivals = {arm.name: {rival.name for rival in arm.rivals(arms)} for arm in arms}
    assert rivals["dim"] == {"control_1", "dim_random", "dim_unmasked", "mixup_1", "averaging_1"}
    assert rivals["fold_back"] == {"control_3", "mixup_3", "averaging_3"} and not rivals["baseline"]
    assert all(arm.parent in arms[:place] for place, arm in enumerate(arms[1:], 1))


@pytest.mark.parametrize(
    ("stages", "names"),
    [
        ("token", "baseline control_1 token control_2 fold_back"),
        ("dim", "baseline control_1 dim dim_random dim_unmasked"),
        ("all", "baseline control_1 token dim control_2 all dim_random dim_unmasked control_3 fold_back"),
    ],
)
def test_every_arm_follows_its_parent_and_has_a_control_of_its_length(stages, names):
    arms = training_order(compared_arms(Calibration(stages=stages, extras=EXTRAS)))
    assert [arm.name for arm in arms] == names.split()
    for place, arm in enumerate(arms[1:], 1):
        assert arm.parent in arms[:place] and arm.control in arms
