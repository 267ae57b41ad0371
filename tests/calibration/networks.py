"""The supported backbones with random weights, shallow and at a small image size."""

import torch
import yaml
from lightning import Trainer

from tests.e2e.commands import ROOT
from vitlab.models.backbones import describe
from vitlab.models.classifier import from_arch, from_spec
from vitlab.models.converted_vit import CONVERTED
from vitlab.models.model_spec import Feedback, ModelSpec, Preprocessing
from vitlab.models.two_pass import TwoPass
from vitlab.spaces.architecture import Geometry
from vitlab.spaces.autoformer.architecture import AutoFormerArch

CLASSES, SIZE, DEPTH = 4, 32, 3
PAPER = ("vit_tiny", "vit_small", "deit_tiny", "deit_small", "flexivit_small", "flexivit_base", "eva_large")
NARROW = {"embed_dim": 16, "num_heads": 2, "patch_size": 8}
_DINO = NARROW | {"norm_eps": 1e-6, "init_values": 0.5}
_OTHERS = {
    "plain": ("vit_tiny_patch16_224", NARROW),
    "pooled": ("eva_large_patch14_196", NARROW),
    "distilled": ("deit_tiny_distilled_patch16_224", NARROW),
    "registers": ("vit_small_patch14_reg4_dinov2", NARROW | {"init_values": 0.5, "global_pool": "avg"}),
    "quick_gelu": ("vit_base_patch32_clip_quickgelu_224", NARROW | {"qk_norm": True}),
    "rms_and_tanh": ("vit_tiny_patch16_224", NARROW | {"norm_layer": "rmsnorm", "act_layer": "gelu_tanh"}),
    "dinov2": (CONVERTED, _DINO | {"swiglu": False, "mean_in_head": False}),
    "dinov2_swiglu_and_mean": (CONVERTED, _DINO | {"swiglu": True, "mean_in_head": True}),
}
KINDS = (*_OTHERS, "autoformer")


def configured_name(option):
    return yaml.safe_load((ROOT / f"conf/backbone/{option}.yaml").read_text())["name"]


def backbone(kind, seed=0):
    """`kind` is one of KINDS, or an option of the backbone group, which keeps its width and heads."""
    if kind == "autoformer":
        return from_arch(AutoFormerArch(16, (1, 2, 1), (2, 2, 3), Geometry(SIZE, 8, CLASSES)), seed=seed)
    name, kwargs = _OTHERS.get(kind) or (describe(configured_name(kind)).spec.timm_name, {})
    spec = ModelSpec(
        timm_name=name,
        timm_kwargs=kwargs | {"depth": DEPTH, "img_size": SIZE},
        num_classes=CLASSES,
        preprocessing=Preprocessing(SIZE, crop_pct=1),
    )
    return from_spec(spec, seed=seed)


@torch.no_grad()
def stirred(network, deviation=0.2):
    """With noise on every weight, so that no zero or one at initialisation hides a term."""
    generator = torch.Generator().manual_seed(1)
    for parameter in network.parameters():
        parameter += deviation * torch.randn(parameter.shape, generator=generator)
    return network.eval()


def two_pass(kind, layers=(2, 3), **options):
    return stirred(TwoPass(backbone(kind).network, Feedback(layers, 8, **options))).double()


def batch(count=5, dtype=torch.float64):
    images = torch.randn(count, 3, SIZE, SIZE, generator=torch.Generator().manual_seed(2))
    return images.to(dtype), torch.arange(count) % CLASSES


def quiet_trainer(**options):
    silent = ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary")
    return Trainer(accelerator="cpu", limit_val_batches=0, **dict.fromkeys(silent, False), **options)
