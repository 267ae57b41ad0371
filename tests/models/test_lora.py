"""Adapters against peft, which wrote them."""

import json

import peft
import pytest
import timm
import torch
import transformers as hf
from timm.models._hub import save_for_hf

from tests.models.classifiers import logits, pictures, shake
from vitlab.errors import VitlabError
from vitlab.models.backbones import from_backbone
from vitlab.models.checkpoints import load_checkpoint, save_checkpoint

SMALL = {
    "hidden_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 3,
    "image_size": 32,
    "patch_size": 8,
}


def adapter(folder, network=hf.ViTForImageClassification, **options):
    """Return the outputs of an adapter with a new head, on a base without one."""
    shake(
        network(network.config_class(**SMALL, mlp_ratio=2, intermediate_size=40))
    ).base_model.save_pretrained(folder / "base")
    model = network.from_pretrained(str(folder / "base"), num_labels=4)
    layers = [
        name for name, module in model.base_model.named_modules() if isinstance(module, torch.nn.Linear)
    ]
    options = {"target_modules": layers, "modules_to_save": ["classifier"]} | options
    adapted = peft.get_peft_model(model, peft.LoraConfig(r=2, lora_alpha=3, **options))
    with torch.no_grad():
        for parameter in adapted.parameters():
            parameter += 0.1 * torch.randn(parameter.shape) if parameter.requires_grad else 0
        adapted.save_pretrained(folder / "adapter")
        return adapted.eval()(pixel_values=pictures()).logits


def assert_close(classifier, expected):
    torch.testing.assert_close(logits(classifier), expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {"use_rslora": True, "bias": "all"},
        {"use_dora": True},
        {"lora_bias": True, "rank_pattern": {"q_proj": 4}, "alpha_pattern": {r"1\.attention\.v_proj": 9}},
        {"target_modules": ["projection"], "bias": "lora_only"},
        {"network": hf.Dinov2ForImageClassification},
        {"network": hf.BeitForImageClassification},
    ],
    ids=lambda options: next(iter(options)),
)
def test_an_adapter_is_merged(tmp_path, options):
    expected = adapter(tmp_path, **options)
    assert_close(load_checkpoint(tmp_path / "adapter"), expected)
    assert_close(from_backbone(str(tmp_path / "adapter"), seed=0), expected)


def test_a_base_that_has_moved_and_a_processor_beside_the_adapter(tmp_path):
    expected = adapter(tmp_path)
    hf.ViTImageProcessorPil(size={"height": 32, "width": 32}, image_mean=[0.1] * 3).save_pretrained(
        tmp_path / "adapter"
    )
    moved = (tmp_path / "base").rename(tmp_path / "moved")
    with pytest.raises(VitlabError, match=r"its base .*no such folder; backbone\.name"):
        load_checkpoint(tmp_path / "adapter")
    loaded = load_checkpoint(
        tmp_path / "adapter/adapter_model.safetensors", backbone=str(moved), require_normalisation=True
    )
    save_checkpoint(tmp_path / "model.ckpt", loaded)
    moved.rename(tmp_path / "gone")
    assert_close(reloaded := load_checkpoint(tmp_path / "model.ckpt"), expected)
    assert reloaded.spec.preprocessing.mean == (0.1,) * 3


def test_an_adapter_of_a_timm_model(tmp_path):
    save_for_hf(model := shake(timm.create_model("test_vit")), tmp_path / "base", safe_serialization=True)
    adapted = peft.get_peft_model(model, peft.LoraConfig(target_modules=["qkv"], init_lora_weights=False))
    adapted.save_pretrained(tmp_path / "adapter")
    with pytest.raises(VitlabError, match="does not name its base"):
        load_checkpoint(tmp_path / "adapter")
    assert_close(
        load_checkpoint(tmp_path / "adapter", backbone=str(tmp_path / "base")), adapted(pictures(160))
    )
    torch.save(adapted.state_dict(), tmp_path / "whole.pth")
    with pytest.raises(VitlabError, match="save_pretrained"):
        load_checkpoint(tmp_path / "whole.pth")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"peft_type": "IA3"}, "type IA3"),
        ({"init_lora_weights": "pissa"}, "init_lora_weights=pissa"),
        ({"lora_alpha": "much"}, "lora_alpha"),
        ({"base_model_name_or_path": "./absent", "revision": "v2"}, "absent@v2"),
    ],
)
def test_an_adapter_that_cannot_be_merged(tmp_path, change, message):
    adapter(tmp_path)
    file = tmp_path / "adapter/adapter_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(VitlabError, match=message):
        load_checkpoint(tmp_path / "adapter")
