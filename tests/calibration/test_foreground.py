from itertools import product

import pytest
import torch
from scipy import stats

from vitlab.calibration.foreground import answer, concentration, coverage, mean_of


def drawn(*shape):
    return torch.rand(*shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


def by_pixels(values, mask):
    inside, outside = [], []
    for row, column in product(range(6), repeat=2):
        (inside if mask[row, column] else outside).append(float(values[row // 2, column // 2]))
    wins = sum((a > b) + (a == b) / 2 for a in inside for b in outside)
    return sum(inside) / len(inside) - sum(outside) / len(outside), wins / len(inside) / len(outside)


def test_concentration_matches_a_loop_over_pixels():
    masks, maps = drawn(3, 6, 6) < 0.3, (5 * drawn(3, 2, 3, 3)).round().float()  # with ties
    found = concentration(maps, coverage(masks, (3, 3)))
    for image, place in product(range(3), range(2)):
        own, other = (by_pixels(maps[image, place], masks[index]) for index in (image, image - 1))
        assert [float(values[image, place]) for values in found] == pytest.approx([*own, other[1]])


def test_coverage_splits_pixels_between_patches_and_ignores_the_unseen_border():
    masks = drawn(2, 10, 10) < 0.5
    fine = masks[:, :8, :8].double().repeat_interleave(3, 1).repeat_interleave(3, 2)
    torch.testing.assert_close(coverage(masks, (3, 3), (0.8, 0.8)), fine.reshape(2, 3, 8, 3, 8).mean((2, 4)))


def test_the_interval_is_students():
    values = drawn(9)
    assert mean_of(values)[1:] == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))
    assert mean_of(values[:1])[1:] == (-torch.inf, torch.inf)


def said(maps, shares):
    return answer(concentration(maps[:, None], shares))


def test_the_three_answers():
    shares = drawn(60, 4, 4) ** 3
    assert said(shares, shares) == "yes"
    assert said(-shares, shares) == "no"
    assert said(torch.ones_like(shares), shares) == "not measurably"
    assert said(shares[:1], shares[:1]) == "not measurably"


def test_measures_that_disagree_give_no_answer():
    shares = drawn(60, 4, 4) ** 3
    maps = shares.where(shares < shares.amax((1, 2), keepdim=True), -100)
    found = concentration(maps[:, None], shares)
    assert mean_of(found.contrast[:, 0]).high < 0 < mean_of(found.auc[:, 0]).low - 0.5
    assert answer(found) == "not measurably"


def test_a_map_that_is_bright_in_the_middle_whatever_the_image_is_no_yes():
    middle = torch.nn.functional.pad(torch.ones(60, 2, 2), (1, 1, 1, 1))
    shares = drawn(60, 4, 4) * (0.1 + 0.9 * middle)
    assert concentration(middle[:, None], shares).auc.mean() > 0.7
    assert said(middle, shares) == "not measurably"
