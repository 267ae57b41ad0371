"""Against the libraries that wrote the folders. The hub is only ever an offline cache."""

import json
import shutil
from dataclasses import asdict

import huggingface_hub.constants
import numpy as np
import pytest
import timm
import torch
import transformers as hf
from PIL import Image
from safetensors.torch import load_file, save_file
from timm.models._hub import save_for_hf

from tests.models.classifiers import logits, pictures, shake
from vitlab.data.evaluation import eval_loader
from vitlab.data.imageset import ArraySet
from vitlab.errors import VitlabError
from vitlab.models.backbones import describe, from_backbone
from vitlab.models.checkpoints import load_checkpoint, save_checkpoint
from vitlab.models.classifier import adapt, from_spec
from vitlab.models.model_spec import Preprocessing

SMALL = {
    "hidden_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 3,
    "image_size": 32,
    "patch_size": 8,
}
PETS = {"id2label": {0: "dog", 1: "cat", 2: "eel"}}
MINIATURES = {
    "vit": (hf.ViTForImageClassification, {"intermediate_size": 50, **PETS}),
    "vit_plain": (
        hf.ViTForImageClassification,
        {"qkv_bias": False, "hidden_act": "gelu_new", "layer_norm_eps": 0.1},
    ),
    "vit_headless": (hf.ViTModel, {}),
    "dinov2": (hf.Dinov2ForImageClassification, PETS),
    "dinov2_headless": (hf.Dinov2Model, {"layerscale_value": 0.3}),
    "dinov2_swiglu": (hf.Dinov2Model, {"use_swiglu_ffn": True}),
    "dinov2_registers": (hf.Dinov2WithRegistersForImageClassification, {"num_register_tokens": 3}),
    "deit": (hf.DeiTForImageClassification, {"intermediate_size": 50}),
    "deit_distilled": (hf.DeiTForImageClassificationWithTeacher, {"intermediate_size": 50}),
}
BEIT = {"intermediate_size": 50, "use_relative_position_bias": True}
AT_THEIR_OWN_SIZE = {
    "beit": (hf.BeitForImageClassification, BEIT),
    "beit_class_token": (
        hf.BeitForImageClassification,
        {"intermediate_size": 50, "use_mean_pooling": False, "layer_scale_init_value": 0.0}
        | {"use_shared_relative_position_bias": True, "use_absolute_position_embeddings": True},
    ),
    "beit_tall": (hf.BeitForImageClassification, {"intermediate_size": 50, "image_size": [32, 16]}),
    "vit_tall_grey": (
        hf.ViTForImageClassification,
        {"image_size": [32, 16], "num_channels": 1, "num_labels": 1},
    ),
}


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    """Puts a folder into the offline cache under a hub name."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))

    def publish(folder, name):
        home = tmp_path / "hub" / f"models--{name.replace('/', '--')}"
        shutil.copytree(folder, home / "snapshots" / ("0" * 40))
        (home / "refs").mkdir()
        (home / "refs/main").write_text("0" * 40)

    return publish


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "model"


def saved(kind, folder, **options):
    network, settings = (MINIATURES | AT_THEIR_OWN_SIZE)[kind]
    model = shake(network(network.config_class(**SMALL | settings)))
    model.save_pretrained(folder, **options)
    return model


@torch.no_grad()
def assert_matches(classifier, model):
    options = {"interpolate_pos_encoding": True} if model.config.model_type in ("vit", "deit") else {}
    output = model(pictures(classifier.spec.preprocessing.img_size), **options)
    expected = output.logits if "logits" in output else output.last_hidden_state[:, 0]
    torch.testing.assert_close(logits(classifier), expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("size", [None, 16, 56])
@pytest.mark.parametrize("kind", MINIATURES)
def test_converted_models_match_transformers(kind, size, folder):
    model = saved(kind, folder)
    assert_matches(from_backbone(str(folder), img_size=size, seed=0), model)


@pytest.mark.parametrize("kind", AT_THEIR_OWN_SIZE)
def test_beit_and_other_inputs_match_transformers(kind, folder, tmp_path):
    model = saved(kind, folder)
    save_checkpoint(tmp_path / "model.ckpt", load_checkpoint(folder))
    loaded = load_checkpoint(tmp_path / "model.ckpt")
    images = torch.randn(2, *loaded.spec.preprocessing.input_shape)
    torch.testing.assert_close(loaded.network(images), model(images).logits, rtol=0, atol=1e-4)
    larger = adapt(loaded, classes=4, img_size=48, seed=0)
    assert larger.network(torch.zeros(1, images.shape[1], 48, 48)).shape == (1, 4)


def test_the_licence_comes_from_timm_or_from_the_model_card(folder):
    assert describe("test_vit").spec.licence == "apache-2.0"
    saved("vit", folder)
    for card, licence in [
        ("---\nlicense: cc-by-nc-4.0\n---\n# A model", "cc-by-nc-4.0"),
        ("\ufeff---\r\nlicense: other\r\nlicense_name: ours\r\n---\r\n", "ours"),
        ("---\nlicense: [\n---\n", None),
        ("# No header", None),
    ]:
        (folder / "README.md").write_bytes(card.encode())
        assert adapt(load_checkpoint(folder), classes=2, seed=0).spec.licence == licence


@pytest.mark.parametrize("kind", ["vit", "dinov2_swiglu"])
def test_every_way_to_give_a_transformers_model(kind, folder, tmp_path):
    model = saved(kind, folder)
    model.save_pretrained(tmp_path / "sharded", max_shard_size="20KB")
    assert (tmp_path / "sharded/model.safetensors.index.json").exists()
    torch.save(model.state_dict(), tmp_path / "bare.pth")
    for path in (folder, folder / "model.safetensors", tmp_path / "sharded"):
        assert_matches(load_checkpoint(path), model)
    assert_matches(bare := load_checkpoint(tmp_path / "bare.pth", backbone=str(folder)), model)
    assert_matches(adapt(bare, classes=None, img_size=48, seed=0), model)
    save_checkpoint(tmp_path / "model.ckpt", bare)
    shutil.rmtree(folder)
    assert_matches(load_checkpoint(tmp_path / "model.ckpt"), model)


def test_a_hub_name(folder, hub):
    model = saved("vit", folder)
    (folder / "preprocessor_config.json").write_text('{"size": 32}')
    hub(folder, "someone/vit")
    assert_matches(classifier := from_backbone("someone/vit", seed=0), model)
    assert (classifier.spec.classes, classifier.spec.title) == (("dog", "cat", "eel"), "someone/vit")


@pytest.mark.parametrize("kind", ["dinov2", "dinov2_headless"])
def test_a_new_head(kind, folder):
    saved(kind, folder)
    classifier = adapt(from_backbone(str(folder), seed=0), classes=5, seed=0)
    assert (logits(classifier).shape, classifier.spec.classes) == ((3, 5), None)
    assert "new head for 5" in classifier.notes[-1]


@pytest.mark.parametrize(
    ("kind", "processor"),
    [
        ("vit", hf.ViTImageProcessorPil(size={"height": 24, "width": 24}, image_mean=[0.1, 0.2, 0.3])),
        (
            "vit",
            hf.ViTImageProcessorPil(size={"height": 32, "width": 32}, do_normalize=False, do_rescale=False),
        ),
        (
            "dinov2",
            hf.BitImageProcessorPil(size={"shortest_edge": 40}, crop_size={"height": 32, "width": 32}),
        ),
        (
            "deit",
            hf.DeiTImageProcessorPil(size={"height": 40, "width": 40}, crop_size={"height": 32, "width": 32}),
        ),
        ("beit", hf.BeitImageProcessorPil(size={"height": 32, "width": 32})),
    ],
    ids=["squashed", "raw", "cropped", "deit", "beit"],
)
def test_preprocessing_matches_the_models_own_processor(kind, processor, folder):
    saved(kind, folder)
    processor.save_pretrained(folder)
    pixels = np.random.default_rng(0).integers(0, 256, (1, 50, 75, 3), dtype=np.uint8)
    steps = asdict(from_backbone(str(folder), seed=0).spec.preprocessing)
    ((found, _, _),) = eval_loader(
        ArraySet(keys=(0,), labels=(0,), classes=("a",), pixels=pixels), **steps, batch_size=1
    )
    expected = processor(Image.fromarray(pixels[0]), return_tensors="pt").pixel_values
    torch.testing.assert_close(found, expected.float(), rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "swin"}, "'swin'.*vit, dinov2"),
        ({"hidden_act": "mish"}, "hidden_act"),
        ({"num_channels": 4}, "RGB"),
        ({"patch_size": [8, 16]}, "square"),
        ({"hidden_size": None}, "damaged"),
        ({"num_hidden_layers": 3}, "lacks blocks.2"),
    ],
)
def test_a_configuration_that_does_not_fit(folder, change, message):
    saved("vit", folder)
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | change))
    with pytest.raises(VitlabError, match=f"^{folder}: .*{message}"):
        from_backbone(str(folder), seed=0)


def test_missing_weights_are_never_left_random(folder):
    saved("vit", folder)
    tensors = load_file(file := folder / "model.safetensors")
    save_file({key: tensor for key, tensor in tensors.items() if "layernorm.bias" not in key}, file)
    with pytest.raises(VitlabError, match=r"lacks norm\.bias"):
        from_backbone(str(folder), seed=0)
    file.unlink()
    with pytest.raises(VitlabError, match="has no weights"):
        from_backbone(str(folder), seed=0)
    assert not from_backbone(str(folder), pretrained=False, seed=0).spec.trained


@pytest.mark.parametrize(
    "name", ["test_vit", "timm/test_vit.r160_in1k", "hf-hub:timm/test_vit.r160_in1k", None]
)
def test_a_timm_model_by_any_name(name, folder, hub):
    model = shake(timm.create_model("test_vit"))
    save_for_hf(model, folder, safe_serialization=True)
    hub(folder, "timm/test_vit.r160_in1k")
    classifier = from_backbone(name or str(folder), seed=0)
    assert classifier.spec.preprocessing == Preprocessing(160, (0.5,) * 3, (0.5,) * 3, 0.95)
    assert torch.equal(logits(classifier), model(pictures(160)))


def test_initial_weights_follow_the_seed_and_leave_the_global_generator_alone():
    state = torch.get_rng_state()
    heads = [from_backbone("test_vit", pretrained=False, seed=seed).network.head.weight for seed in (1, 1, 2)]
    assert torch.equal(heads[0], heads[1]) and not torch.equal(heads[0], heads[2])
    assert torch.equal(state, torch.get_rng_state())


def test_a_model_without_drop_path_says_so():
    assert "no drop-path" in from_spec(describe("dla46_c").spec, drop_path=0.1).notes[0]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("test_vit", "^test_vit: .*could not be fetched"),
        ("someone/absent", "^someone/absent: config.json could not be fetched"),
        ("resnet81", "did you mean resnet"),
        ("test_vit.typo", "test_vit.r160_in1k"),
        ("./absent", "no such folder"),
        (__file__, "checkpoint=FILE"),
    ],
)
def test_a_model_that_cannot_be_had(name, message):
    with pytest.raises(VitlabError, match=message):
        from_backbone(name, seed=0)


def test_a_dinov2_with_a_new_head_loads_in_stock_timm(folder, tmp_path):
    saved("dinov2_headless", folder)
    ours = adapt(from_backbone(str(folder), seed=0), classes=("a", "b", "c"), img_size=16, seed=0)
    shake(ours.network.head)
    save_checkpoint(path := tmp_path / "model.ckpt", ours)
    shape = {"embed_dim": 24, "depth": 2, "num_heads": 3, "patch_size": 8, "img_size": 16, "num_classes": 3}
    stock = timm.create_model("vit_small_patch14_dinov2", **shape, checkpoint_path=path).eval()
    torch.testing.assert_close(stock(pictures(16)), logits(ours))


def test_a_folder_without_its_processor_needs_the_normalisation(folder):
    saved("vit", folder)
    with pytest.raises(VitlabError, match=r"preprocessor_config\.json.*backbone\.mean"):
        load_checkpoint(folder, require_normalisation=True)
    with pytest.raises(VitlabError, match=r"preprocessor_config\.json.*backbone\.mean"):
        from_backbone(str(folder), seed=0, require_normalisation=True)
    hf.ViTImageProcessorPil(size={"height": 32, "width": 32}, image_mean=[0.1] * 3).save_pretrained(folder)
    loaded = load_checkpoint(folder, backbone="test_vit", require_normalisation=True)
    assert loaded.spec.preprocessing.mean == (0.1,) * 3


def test_a_name_without_published_weights():
    unpublished = next(name for name in timm.list_models("vit_*") if not timm.list_pretrained(f"{name}.*"))
    with pytest.raises(VitlabError, match=r"backbone\.pretrained=false"):
        from_backbone(unpublished, seed=0)
