"""Folders for timm and Transformers, loaded as those libraries' users load them."""

import json
import re
from dataclasses import replace

import pytest
import timm
import torch
import transformers
import yaml

from tests.models.classifiers import CLASSES, PIT, SUBNET, shake, trained
from tests.pretrained.backbones import SHAPE, save_backbone
from vitlab.errors import VitlabError
from vitlab.models.backbones import from_backbone
from vitlab.models.checkpoints import load_checkpoint
from vitlab.models.classifier import Classifier, from_spec
from vitlab.models.model_spec import ModelSpec, Preprocessing
from vitlab.models.portable.folder import write_folder
from vitlab.models.portable.forms import InexpressibleError
from vitlab.models.portable.model_card import model_card
from vitlab.models.portable.to_timm import timm_folder
from vitlab.models.portable.to_transformers import transformers_folder
from vitlab.models.pretrained.sources import source_named
from vitlab.models.probabilities import class_logits

WRAPPER, TEMPERATURE = "TimmWrapper", 1.7
HUB_SHAPE = {"image_size": 32, "patch_size": 8, "hidden_size": 32, "num_hidden_layers": 2}


def of_spec(spec):
    return Classifier(shake(from_spec(spec).network), spec)


def named(name="vit_tiny_patch16_224", logits=7, size=32, channels=3, **options):
    steps = Preprocessing(size, (0.4,) * channels, (0.3,) * channels)
    spec = ModelSpec(
        timm_name=name,
        timm_kwargs=SHAPE | {"depth": 2, "img_size": size, "in_chans": channels} | options,
        num_classes=logits,
        classes=CLASSES[: 2 if logits == 1 else logits] or None,
        preprocessing=steps,
    )
    return lambda folder: of_spec(spec)


def cut(name="vit_tiny_patch16_224", options=None, **choices):
    def make(folder):
        save_backbone(folder / "backbone.ckpt", name, **options or {})
        arch = replace(source_named(str(folder / "backbone.ckpt")).whole.at_size(24), reach=3, **choices)
        return of_spec(replace(ModelSpec.of_arch(arch), classes=CLASSES[:3]))

    return make


def imported(kind, **options):
    def make(folder):
        config = getattr(transformers, f"{kind}Config")(
            **HUB_SHAPE, num_attention_heads=4, id2label=dict(enumerate(CLASSES)), **options
        )
        torch.manual_seed(0)
        shake(getattr(transformers, f"{kind}ForImageClassification")(config)).save_pretrained(folder / "hub")
        return from_backbone(str(folder / "hub"), seed=0)

    return make


# Each network, the Transformers class that holds it, and what timm lacks, if anything.
NETWORKS = {
    "vit": (named(), "ViT", None),
    "no qkv bias": (named(qkv_bias=False), "ViT", None),
    "distilled": (named("deit_tiny_distilled_patch16_224"), "DeiT", None),
    "registers": (named("vit_small_patch14_reg4_dinov2"), "Dinov2WithRegisters", None),
    "late norm": (named(global_pool="avg"), WRAPPER, None),
    "qk norm": (named(qk_norm=True), WRAPPER, None),
    "oblong grey binary": (named(logits=1, size=(32, 16), channels=1), "ViT", None),
    "oblong mean": (named(size=(16, 32), global_pool="avg", fc_norm=False), WRAPPER, None),
    "distilled binary": (named("deit_tiny_distilled_patch16_224", logits=1), "DeiT", None),
    "no head": (named(logits=0), "Dinov2", None),
    "no head, mean": (named(logits=0, global_pool="avg"), WRAPPER, None),
    "no names": (lambda folder: of_spec(replace(named()(folder).spec, classes=None)), "ViT", None),
    "cnn": (lambda folder: trained("test_resnet"), WRAPPER, None),
    "pit": (lambda folder: trained(PIT), WRAPPER, None),
    "hub vit": (imported("ViT", intermediate_size=40), "ViT", None),
    "hub dinov2": (imported("Dinov2", use_swiglu_ffn=True), "Dinov2", "both the class token and the mean"),
    "cut": (cut(skipped=(1,), hidden=48), "ViT", None),
    "cut mean": (cut(pooling="mean"), "Dinov2", None),
    "cut mean, narrow": (cut(pooling="mean", hidden=48), WRAPPER, None),
    "cut both": (cut(pooling="both"), "Dinov2", "both the class token and the mean"),
    "cut oblong grey": (cut(options={"img_size": (32, 16), "in_chans": 1}), "ViT", None),
    "cut pair": (cut("deit_tiny_distilled_patch16_224"), "DeiT", None),
    "cut distilled mean": (
        cut("deit_tiny_distilled_patch16_224", pooling="mean"),
        "Dinov2WithRegisters",
        None,
    ),
    "cut clip": (cut("vit_base_patch16_clip_quickgelu_224"), WRAPPER, None),
    "cut gated": (cut("vit_giant_patch14_dinov2", hidden=32), WRAPPER, None),
    "cut late norm": (cut(options={"global_pool": "avg"}), WRAPPER, None),
    "cut late norm, cls": (cut(options={"global_pool": "avg"}, pooling="cls"), "ViT", None),
}


@pytest.mark.parametrize(("make", "kind", "lacking"), NETWORKS.values(), ids=NETWORKS)
@torch.no_grad()
def test_each_library_gives_the_models_probabilities(tmp_path, make, kind, lacking):
    model = make(tmp_path)
    model.spec = spec = replace(model.spec, temperature=TEMPERATURE)
    images = torch.randn(5, *spec.preprocessing.input_shape, generator=torch.Generator().manual_seed(0))
    expected = model.network(images)
    if spec.num_classes == 1:
        expected = torch.cat([-expected / TEMPERATURE, expected / TEMPERATURE], 1).sigmoid()
    elif spec.num_classes:
        expected = (expected / TEMPERATURE).softmax(1)

    write_folder(tmp_path / "transformers", transformers_folder(model, 0), "", model, 0)
    auto = transformers.AutoModelForImageClassification if spec.num_classes else transformers.AutoModel
    loaded, report = auto.from_pretrained(tmp_path / "transformers", output_loading_info=True)
    assert re.split("For|Model", type(loaded).__name__)[0] == kind and not any(report.values())
    found = loaded(images).logits.softmax(1) if spec.num_classes else loaded(images).pooler_output
    torch.testing.assert_close(found, expected, atol=2e-5, rtol=0)
    if spec.classes:
        assert loaded.config.id2label == dict(enumerate(spec.classes))

    if lacking:
        with pytest.raises(InexpressibleError, match=lacking):
            timm_folder(model, 0)
        return
    write_folder(tmp_path / "timm", timm_folder(model, 0), "", model, 0)
    loaded = timm.create_model(f"local-dir:{tmp_path / 'timm'}", pretrained=True).eval()
    found = loaded(images).softmax(1) if spec.num_classes else loaded(images)
    torch.testing.assert_close(found, expected, atol=2e-5, rtol=0)
    assert loaded.pretrained_cfg["label_names"] == list(spec.classes or ())


@pytest.mark.parametrize("folder_of", [timm_folder, transformers_folder])
@pytest.mark.parametrize(
    ("make", "part"),
    [
        (cut(merge=2), "token merging"),
        (cut(heads=3), "keeps 3 of its 4 heads"),
        (cut(pooling="both", hidden=48), "both the class token and the mean"),
        (lambda folder: trained(SUBNET), "relative position"),
        (lambda folder: trained("test_vit", feedback={"layers": [1]}), "token feedback"),
    ],
)
def test_a_refusal_names_the_part(tmp_path, folder_of, make, part):
    with pytest.raises(InexpressibleError, match=part):
        folder_of(make(tmp_path), 0)


@torch.no_grad()
def test_an_epsilon_that_matters_is_made_up_for(tmp_path):
    model = imported("ViT", intermediate_size=40)(tmp_path)
    for key, tensor in model.network.state_dict().items():
        if re.search("embed|token|proj|fc2", key):
            tensor /= 500  # the tokens' variance is now below timm's epsilon
    folder = timm_folder(model, 0)
    assert write_folder(tmp_path / "timm", folder, "", model, 0).difference < 1e-4
    assert "scaled by 1000" in folder.notes[0]


@pytest.mark.parametrize("folder_of", [timm_folder, transformers_folder])
def test_a_folder_that_disagrees_is_not_kept(tmp_path, folder_of):
    model = named()(tmp_path)
    folder = folder_of(model, 0)
    model.network.head.bias.detach().add_(0.01)
    with pytest.raises(VitlabError, match=r"differ from the model's by 1\.0e-02"):
        write_folder(tmp_path / "out", folder, "", model, 0)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("folder_of", [timm_folder, transformers_folder])
@pytest.mark.parametrize("network", ["cut", "cut mean", "oblong grey binary", "cnn"])
@torch.no_grad()
def test_vitlab_reads_the_folder_back(tmp_path, folder_of, network):
    model = NETWORKS[network][0](tmp_path)
    model.spec = spec = model.spec.changed(crop_pct=0.9, interpolation="lanczos")
    write_folder(tmp_path / "out", folder_of(model, 0), "", model, 0)
    again = load_checkpoint(tmp_path / "out", require_normalisation=True)
    assert (again.spec.preprocessing, again.spec.classes) == (spec.preprocessing, spec.classes)
    images = torch.ones(1, *spec.preprocessing.input_shape)
    torch.testing.assert_close(again.network(images), class_logits(model.network(images)))


def test_the_card_carries_the_licence_and_keeps_users_text_as_text(tmp_path):
    model = named(logits=2)(tmp_path)
    names = ("<script>\n# one", "```two")
    spec = replace(model.spec, licence="cc-by-nc-4.0", origin="some-lab/vit", classes=names)
    folder = timm_folder(replace(model, spec=spec), 0)
    _, front, body = model_card(spec, folder, 1).split("---\n", 2)
    assert yaml.safe_load(front).items() >= {"license": "cc-by-nc-4.0", "base_model": "some-lab/vit"}.items()
    assert folder.documents["config.json"]["pretrained_cfg"]["license"] == "cc-by-nc-4.0"
    assert body.splitlines()[-2:] == [f"    {json.dumps(name)}" for name in names]
    local = model_card(replace(spec, licence=None, origin=str(tmp_path / "mine")), folder, 1)
    assert "license: unknown" in local and "`mine`" in local and str(tmp_path) not in local
