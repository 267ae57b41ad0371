"""Fitting a temperature, and the expected calibration error."""

import numpy as np
import pytest
import torch

from vitlab.models.probabilities import log_probabilities
from vitlab.training.temperature import calibration_error, fit_temperature


@pytest.mark.parametrize(("width", "temperature"), [(1, 3.0), (2, 0.25), (10, 2.0), (50, 0.5)])
def test_the_temperature_that_drew_the_labels_is_found(width, temperature):
    generator = torch.Generator().manual_seed(width)
    true = 2 * torch.randn(5000, width, generator=generator)
    shares = torch.cat([-true, true], 1).sigmoid() if width == 1 else true.softmax(1)
    labels = torch.multinomial(shares, 1, generator=generator)[:, 0]
    assert fit_temperature(true * temperature, labels) == pytest.approx(temperature, rel=0.06)


@pytest.mark.parametrize("classes", [2, 5])
def test_a_few_right_answers_give_the_confidence_of_the_rule_of_succession(classes):
    labels = torch.arange(8) % classes
    logits = 7 * torch.eye(classes)[labels]
    confidences = log_probabilities(logits, fit_temperature(logits, labels)).exp().amax(1)
    assert confidences.tolist() == pytest.approx([9 / 10] * 8, abs=1e-3)


def test_logits_that_say_nothing_leave_it_at_1():
    labels = torch.tensor([0, 1])
    assert fit_temperature(torch.full((2, 3), torch.nan), labels) == 1
    assert fit_temperature(torch.zeros(2, 3), labels) == 1


def test_the_error_follows_its_definition():
    rng = np.random.default_rng(0)
    confidences, is_right = np.minimum(rng.uniform(0.2, 1.2, 500), 1), rng.random(500) < 0.7
    is_right[confidences > 14 / 15] = confidences[confidences > 14 / 15] < 1
    bins = np.minimum(confidences * 15, 14).astype(int)
    expected = 100 * np.abs(np.bincount(bins, confidences - is_right)).sum() / 500
    assert calibration_error(torch.tensor(confidences), torch.tensor(is_right)) == pytest.approx(expected)
