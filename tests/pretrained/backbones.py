"""Miniature timm ViTs with no zero or constant weight, saved as checkpoints to list as backbones."""

import torch

from vitlab.models.checkpoints import save_checkpoint
from vitlab.models.classifier import from_spec
from vitlab.models.model_spec import ModelSpec, Preprocessing

SHAPE = {"img_size": 32, "patch_size": 8, "embed_dim": 32, "depth": 4, "num_heads": 4}


def save_backbone(path, name="vit_tiny_patch16_224", classes=("a", "b", "c"), seed=0, logits=None, **options):
    spec = ModelSpec(
        timm_name=name,
        timm_kwargs=SHAPE | options,
        num_classes=logits or len(classes),
        classes=classes,
        preprocessing=Preprocessing((SHAPE | options)["img_size"], crop_pct=1),
        trained=True,
    ).changed(channels=options.get("in_chans"))
    model, generator = from_spec(spec, seed=seed), torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for parameter in model.network.eval().parameters():
            parameter += 0.1 * torch.randn(parameter.shape, generator=generator)
    save_checkpoint(path, model)
    return model.network
