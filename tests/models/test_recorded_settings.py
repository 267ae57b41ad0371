"""A checkpoint's own record decides its model, its preprocessing and which of its weights are read."""

from argparse import Namespace
from dataclasses import replace

import pytest
import timm
import torch
import yaml

import vitlab
from tests.models.classifiers import SUBNET, logits, pictures, shake, trained
from vitlab.errors import VitlabError
from vitlab.models.backbones import as_trained
from vitlab.models.checkpoints import checkpoint_files, load_checkpoint, save_checkpoint
from vitlab.models.model_spec import Preprocessing
from vitlab.models.training_records import TrainingRecord

HALF, MEAN, STD = (0.5,) * 3, (0.1, 0.2, 0.3), (0.4, 0.5, 0.6)
OWN = Preprocessing(48, HALF, HALF, 0.95)  # test_vit's published settings, at the size of these weights
BLANK = {"model": "test_vit", "mean": None, "std": None, "crop_pct": None, "interpolation": "", "gp": None}
STATED = BLANK | {"img_size": 48, "mean": MEAN, "std": STD, "crop_pct": 0.8, "interpolation": "bilinear"}
RECORDED = Preprocessing(48, MEAN, STD, 0.8, "bilinear")


def vit(**options):
    return shake(timm.create_model("test_vit", **{"img_size": 48, "num_classes": 3} | options))


@pytest.fixture(scope="module")
def model():
    return vit()


@pytest.fixture
def saved(tmp_path):
    def save(content):
        torch.save(content, tmp_path / "last.pth.tar")
        return tmp_path / "last.pth.tar"

    return save


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"args": Namespace(**STATED)}, RECORDED),
        ({"args": STATED | {"img_size": None, "input_size": [3, 48, 48]}}, RECORDED),
        ({"args": Namespace(**BLANK)}, OWN),
        ({"args": BLANK | {"mean": [0.25], "std": [0.75]}}, replace(OWN, mean=(0.25,) * 3, std=(0.75,) * 3)),
        ({"arch": "test_vit.r160_in1k"}, OWN),
        ({"arch": "test_vit", "config": {"std": 0.02}}, OWN),
        ({"args": BLANK | {"model": "hf-hub:timm/test_vit.r160_in1k"}}, OWN),
        (
            {"args": Namespace(model="test_vit", input_size=48, eval_crop_ratio=0.7)},
            Preprocessing(48, crop_pct=0.7),
        ),
        ({"args": Namespace(model="test_vit", input_size=48, blr=1e-3)}, Preprocessing(48)),
        (
            {"config": {"arch": "test_vit", "data": {"mean": [51, 102, 153], "std": [127.5] * 3}}},
            replace(OWN, mean=(0.2, 0.4, 0.6)),
        ),
    ],
    ids=["timm", "dict", "blank", "one value", "arch", "lone std", "hub name", "deit", "mae", "up to 255"],
)
def test_the_file_names_the_model_and_its_preprocessing(saved, tmp_path, model, record, expected):
    loaded = load_checkpoint(saved({"state_dict": model.state_dict(), **record}), require_normalisation=True)
    assert loaded.spec.preprocessing == expected
    assert torch.equal(logits(loaded), model(pictures(48)))
    save_checkpoint(tmp_path / "model.ckpt", loaded)
    assert load_checkpoint(tmp_path / "model.ckpt").spec == loaded.spec


def test_lightnings_hyper_parameters(saved, model):
    state = {f"net.{key}": tensor for key, tensor in model.state_dict().items()}
    content = {"state_dict": state, "hyper_parameters": {"model_name": "test_vit", "lr": 0.1}}
    loaded = load_checkpoint(saved(content | {"datamodule_hyper_parameters": {"mean": MEAN, "std": STD}}))
    assert loaded.spec.preprocessing == replace(OWN, mean=MEAN, std=STD)
    assert torch.equal(logits(loaded), model(pictures(48)))


def test_an_args_file_counts_only_if_timm_wrote_it_for_this_model(saved, tmp_path, model):
    path, beside = saved({"arch": "test_vit", "state_dict": model.state_dict()}), tmp_path / "args.yaml"
    cases = [(STATED, RECORDED), (STATED | {"model": "resnet18"}, OWN), ({"mean": 3, "std": 2}, OWN)]
    for arguments, expected in cases:
        beside.write_text(yaml.safe_dump(arguments))
        assert load_checkpoint(path).spec.preprocessing == expected
    assert checkpoint_files(path) == [path, beside]


def test_recorded_pooling_is_kept_although_no_tensor_shows_it(saved):
    model = shake(timm.create_model("test_resnet", global_pool="max", num_classes=3))
    arguments = BLANK | {"model": "test_resnet", "gp": "max", "img_size": 32}
    assert torch.equal(
        logits(load_checkpoint(saved({"state_dict": model.state_dict(), "args": arguments}))),
        model(pictures()),
    )


def test_blank_settings_are_those_of_the_recorded_model_not_of_the_named_one():
    record = TrainingRecord(BLANK | {"model": "deit_tiny_patch16_224"})
    assert as_trained("vit_tiny_patch16_224", record).spec.preprocessing.mean == (0.485, 0.456, 0.406)


@pytest.mark.parametrize(
    ("name", "record", "is_unknown"),
    [
        ("vit_base_patch16_224", {}, True),
        ("vit_base_patch16_224.mae", {}, False),
        ("vit_base_patch16_224", {"mean": MEAN, "std": STD}, False),
        ("vit_base_patch16_224", BLANK | {"model": "vit_base_patch16_224"}, False),
        ("vit_tiny_patch16_224", {}, False),
    ],
)
def test_an_untagged_name_settles_the_mean_only_if_its_tags_agree(name, record, is_unknown):
    assert (as_trained(name, TrainingRecord(record)).unknown_because is not None) == is_unknown


def test_the_position_embedding_shows_the_size(saved, model):
    loaded = load_checkpoint(saved(model.state_dict()), backbone="test_vit")
    assert loaded.spec.preprocessing == OWN
    assert torch.equal(logits(loaded), model(pictures(48)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"img_size": 64}, "records 64 px, but the position embedding is for 48 px"),
        ({"input_size": [4, 48, 48]}, "input_size.*RGB"),
        ({"mean": "imagenet"}, "mean='imagenet'"),
        ({"model": "my_own_net"}, "backbone.name"),
    ],
)
def test_a_record_that_cannot_be_followed(saved, model, change, message):
    with pytest.raises(VitlabError, match=message):
        load_checkpoint(saved({"state_dict": model.state_dict(), "args": STATED | change}))


def test_another_patch_size_is_not_interpolated_away(saved):
    with pytest.raises(VitlabError, match=r"patch_embed\.proj\.weight has shape"):
        load_checkpoint(saved(vit(patch_size=8).state_dict()), backbone="test_vit")


def test_the_users_values_win(saved, model):
    path = saved({"state_dict": model.state_dict(), "args": STATED})
    assert vitlab.load(path, mean=HALF, crop_pct=1).spec.preprocessing == replace(
        RECORDED, mean=HALF, crop_pct=1
    )


def test_an_unknown_normalisation_is_asked_for(saved, caplog):
    path = saved(trained(SUBNET).network.state_dict())
    for given in ({}, {"mean": MEAN}):
        with pytest.raises(VitlabError, match=r"give backbone\.mean and backbone\.std"):
            load_checkpoint(path, preprocessing=given, require_normalisation=True)
    loaded = load_checkpoint(path, preprocessing={"mean": MEAN, "std": STD}, require_normalisation=True)
    assert loaded.spec.preprocessing.std == STD
    vitlab.load(path)
    assert [record.levelname for record in caplog.records if "are unknown" in record.message] == ["WARNING"]


@pytest.mark.parametrize("entry", ["state_dict_ema", "model_ema", "ema", "ema_state_dict", "model_EMA"])
def test_ema_weights_are_preferred_and_named(saved, model, entry):
    raw = vit(num_classes=2)
    averaged = torch.optim.swa_utils.AveragedModel(model).state_dict()
    path = saved({"arch": "test_vit", "model": raw.state_dict(), entry: averaged, "schema": {"a": 1}})
    for choice, expected in (("auto", model), ("ema", model), (entry, model), ("raw", raw), ("model", raw)):
        loaded = load_checkpoint(path, weights=choice)
        assert torch.equal(logits(loaded), expected(pictures(48)))
        assert ("are the averaged (EMA)" in loaded.notes[-1]) == (expected is model)


def test_a_choice_of_weights_that_is_open_or_impossible(saved, model):
    state = model.state_dict()
    for content, choice, message in [
        (
            {"model": state, "ema_0.99": state, "ema_0.999": vit(num_classes=2).state_dict()},
            "auto",
            "several.*weights=ema_0.999",
        ),
        ({"model": state, "model_ema": None}, "ema", "valid choices: auto, raw, model$"),
        ({"model": state, "ema": {"shadow_params": list(state.values())}}, "auto", "weights=raw"),
        (state, "ema", "one set of weights"),
    ]:
        with pytest.raises(VitlabError, match=message):
            load_checkpoint(saved(content), backbone="test_vit", weights=choice)
