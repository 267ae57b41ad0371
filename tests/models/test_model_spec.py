"""Sizes, channels, one-logit heads and the temperature in a model's description."""

import json
from dataclasses import replace

import pytest
import torch

from vitlab.errors import VitlabError
from vitlab.models.classifier import adapt, from_spec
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


@pytest.mark.parametrize(("old", "new"), [((64, 32), (32, 64)), ((64, 16), (32, 32)), ((32, 32), (64, 48))])
def test_positions_are_resized_on_their_own_grid(old, new):
    model = from_spec(replace(SPEC, trained=True).changed(img_size=old))
    rows, columns = model.network.patch_embed.grid_size
    model.network.pos_embed.data[0, 1:] = torch.arange(rows).repeat_interleave(columns)[:, None]
    table = adapt(model, classes=None, img_size=new, seed=0).network.pos_embed[0, 1:, 0]
    grid = table.reshape(new[0] // 16, new[1] // 16)
    torch.testing.assert_close(grid, grid[:, :1].expand_as(grid))
    assert (grid[:, 0].diff() > 0).all()


def test_a_new_head_drops_the_temperature():
    model = from_spec(replace(SPEC, temperature=2).changed(classes=["a", "b"]))
    found = [adapt(model, classes=names, seed=0).spec.temperature for names in (["a", "b"], ["c", "d"])]
    assert found == [2, 1]
