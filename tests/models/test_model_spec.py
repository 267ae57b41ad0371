"""Sizes, channels, one-logit heads and the temperature in a model's description."""

import json
from dataclasses import replace

import pytest
import torch

from vitlab.errors import VitlabError
from vitlab.models.classifier import from_spec
from vitlab.models.model_spec import ModelSpec, Preprocessing
from vitlab.models.probabilities import log_probabilities

SPEC = ModelSpec(
    timm_name="test_vit", timm_kwargs={"img_size": 32}, num_classes=1, preprocessing=Preprocessing(32)
)


def test_a_square_has_one_form():
    assert Preprocessing((32, 32)) == Preprocessing(32)
    assert Preprocessing([64, 32]).input_shape == (3, 64, 32)


@pytest.mark.parametrize("size", [0, (32, 0), (3, 32, 32), (32,), "wide", 1.5])
def test_a_bad_size_is_named(size):
    with pytest.raises(VitlabError, match=r"^img_size="):
        Preprocessing(size)


def test_an_odd_model_is_stored_and_built_again():
    spec = SPEC.changed(img_size=(64, 32), channels=1, classes=["no", "yes"])
    spec = replace(spec, temperature=1.5, licence="mit")
    read = ModelSpec.from_primitives(json.loads(json.dumps(spec.to_primitives())))
    assert read == spec
    assert read.preprocessing.mean == pytest.approx((0.449,))
    assert from_spec(read).network(torch.zeros(2, 1, 64, 32)).shape == (2, 1)


def test_files_without_a_temperature_have_1():
    stored = {
        key: value for key, value in SPEC.to_primitives().items() if key not in ("temperature", "licence")
    }
    assert ModelSpec.from_primitives(stored) == SPEC


def test_one_logit_has_two_classes():
    assert SPEC.changed(classes=["ill"]).classes == ("not ill", "ill")
    assert SPEC.changed(classes=["a", "b", "c"]).num_classes == 3
    logits = torch.tensor([[-3.0], [0.5]])
    expected = torch.sigmoid(torch.cat([-logits, logits], 1) / 2)
    torch.testing.assert_close(log_probabilities(logits, 2).exp(), expected)
