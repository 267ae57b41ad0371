"""A pretrained ViT in the form that sub-networks are cut from."""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import torch
from timm.layers import GluMlp, Mlp, PatchEmbed, SwiGLU, resample_abs_pos_embed
from torch import Tensor, nn

from vitlab.errors import VitlabError
from vitlab.models.backbones import describe, from_backbone
from vitlab.models.checkpoints import CHECKPOINT_NAME, load_checkpoint
from vitlab.models.checksums import tensors_sha256
from vitlab.models.classifier import Classifier, from_spec
from vitlab.models.model_spec import ModelSpec, Preprocessing
from vitlab.models.pretrained.narrowing import narrow
from vitlab.models.pretrained.network import CutViT
from vitlab.models.probabilities import class_logits
from vitlab.models.repositories import Repository
from vitlab.models.timm_layout import ACTIVATIONS, unsupported_because
from vitlab.models.weight_files import FORMAT
from vitlab.spaces.architecture import Geometry
from vitlab.spaces.pretrained.architecture import Backbone, PretrainedArch
from vitlab.storage.locations import user_path

_BATCH = 64


class Source:
    """`shaped` is a timm ViT, which may have no weights yet; `load` gives it with them, on first use."""

    def __init__(self, name: str, shaped: Classifier, load: Callable[[], Classifier]) -> None:
        self.spec: ModelSpec = shaped.spec
        self._load = load
        network: Any = shaped.network
        if cause := unsupported_because(network) or _cannot_be_cut(network):
            raise VitlabError(
                f"{name} cannot be tailored: {cause}; valid choices: timm's plain ViTs (ViT, DeiT, DINOv2, "
                "CLIP), or a Transformers ViT, DeiT or DINOv2"
            )
        patch = network.patch_embed.patch_size[0]
        rows, columns = (side // patch for side in self.spec.preprocessing.input_shape[1:])
        geometry = Geometry(max(rows, columns) * patch, patch, max(1, self.spec.class_count))
        shape = replace(_shape(name, network), aspect=Fraction(rows, columns).as_integer_ratio())
        self.whole = PretrainedArch.whole(shape, geometry, _own_pooling(network))

    @cached_property
    def weights(self) -> dict[str, Tensor]:
        """Under `CutViT`'s names, for all the blocks, and with the positions of the backbone's own grid."""
        network = self._load().network
        return {
            key: tensor.detach().float() for key, tensor in _weights(network, self.whole.backbone).items()
        }

    @cached_property
    def checksum(self) -> str:
        return tensors_sha256(self.weights.values())

    def preprocessing(self, img_size: int, *, own_head: bool = False) -> Preprocessing:
        """A new head learns on the largest central crop; the backbone's own keeps the crop that it knows."""
        own, size = self.spec.preprocessing, self.whole.at_size(img_size).input_shape[1:]
        return Preprocessing(size, own.mean, own.std, min(1, own.crop_pct) if own_head else 1)

    def cut(self, arch: PretrainedArch, images: Tensor | None = None, *, own_head: bool = False) -> CutViT:
        """Return the sub-network in evaluation mode, with the backbone's head or else one of zeros.

        Narrowing needs normalised `images` at the size of `arch`, and the result is on their device.
        """
        wide = replace(arch, heads=arch.backbone.heads, hidden=arch.backbone.hidden)
        kept = {key: tensor for key, tensor in self.weights.items() if not key.startswith("blocks.")}
        own_grid = None if arch.backbone.aspect == (1, 1) else list(self.whole.grid)
        kept["pos_embed"] = resample_abs_pos_embed(
            kept["pos_embed"], list(arch.grid), own_grid, num_prefix_tokens=0
        )
        if not own_head:
            classes = arch.geometry.num_classes
            kept |= {"head.weight": torch.zeros(classes, arch.features), "head.bias": torch.zeros(classes)}
        blocks = {
            f"blocks.{place}.{key.split('.', 2)[2]}": tensor
            for place, index in enumerate(arch.blocks)
            for key, tensor in self.weights.items()
            if key.startswith(f"blocks.{index}.")
        }
        device = torch.device("cpu") if images is None else images.device
        network = _holding(wide, kept | blocks, device)
        if not arch.is_narrowed:
            return network
        if images is None:
            raise VitlabError(
                f"{arch.title}: choosing its heads and channels needs images, which only proxy=probe and "
                "+experiment=tailor give it"
            )
        narrowed = _holding(arch, kept, device)
        with torch.no_grad(), torch.autocast(device.type, enabled=False):
            batches = [network.embed(batch) for batch in images.split(_BATCH)]
            for whole, block in zip(network.blocks, narrowed.blocks, strict=True):
                batches = narrow(whole, block, batches)  # type: ignore[arg-type]
        return narrowed


@cache
def source_named(name: str) -> Source:
    """`name` is a timm or hub name, a model's folder, or a checkpoint. Weights download when needed."""
    path = user_path(name)
    if path.is_file() or (path / CHECKPOINT_NAME).is_file() or _is_export(path):
        try:
            model = load_checkpoint(path, require_normalisation=True)
        except VitlabError as error:
            raise VitlabError(
                f"{error}. If it needs backbone keys, give them to +experiment=export checkpoint={name}, "
                "and list that run's folder"
            ) from error
        return Source(name, model, lambda: model)
    with torch.device("meta"):
        shaped = from_spec(describe(name).spec)
    return Source(name, shaped, partial(from_backbone, name, seed=0))


def _is_export(path: Path) -> bool:
    return path.is_dir() and Repository(path).document("config.json").get("format") == FORMAT


def _holding(arch: PretrainedArch, weights: dict[str, Tensor], device: torch.device) -> CutViT:
    """Built without drawing initial weights, which takes longer than a short pass."""
    with torch.device("meta"):
        network = CutViT(arch)
    network.to_empty(device=device).load_state_dict(weights, strict=False)
    return network.eval()


def _cannot_be_cut(network: Any) -> str | None:
    block = network.blocks[0]
    if type(network.patch_embed) is not PatchEmbed or not isinstance(network.patch_embed.norm, nn.Identity):
        return "its stem is not one projection of square patches"
    if len(set(network.patch_embed.patch_size)) > 1:
        return "its patches are not square"
    if network.pos_embed is None or not isinstance(block.norm1, nn.LayerNorm):
        return "it lacks a position embedding or LayerNorm"
    inner = block.attn.q_norm, block.attn.norm, block.mlp.norm
    if not all(isinstance(norm, nn.Identity) for norm in inner):
        return "its blocks have norms inside their attention or MLP"
    if type(block.mlp) not in (Mlp, GluMlp, SwiGLU) or type(block.mlp.act) not in ACTIVATIONS:
        return f"its MLP is a {type(block.mlp).__name__} with {type(block.mlp.act).__name__}"
    return None


def _final_norm(network: Any) -> Any:
    return network.fc_norm if isinstance(network.norm, nn.Identity) else network.norm


def _shape(name: str, network: Any) -> Backbone:
    block = network.blocks[0]
    traits = {
        "gated": type(block.mlp) is not Mlp,
        "grey": network.patch_embed.proj.in_channels == 1,
        "late_norm": isinstance(network.norm, nn.Identity),
        "layer_scale": not isinstance(block.ls1, nn.Identity),
        "pre_norm": not isinstance(network.norm_pre, nn.Identity),
    }
    return Backbone(
        name,
        network.embed_dim,
        len(network.blocks),
        block.attn.num_heads,
        block.mlp.fc2.in_features,
        network.num_prefix_tokens,
        block.norm1.eps,
        ACTIVATIONS[type(block.mlp.act)],
        tuple(trait for trait, has in traits.items() if has),
    )


def _own_pooling(network: Any) -> str:
    if hasattr(network, "dist_token"):
        return "pair"
    if getattr(network, "mean_in_head", False):
        return "both"
    return "mean" if network.global_pool == "avg" else "cls"


def _affine(name: str, layer: Any) -> dict[str, Tensor]:
    bias = torch.zeros(len(layer.weight)) if layer.bias is None else layer.bias
    return {f"{name}.weight": layer.weight, f"{name}.bias": bias}


def _weights(network: Any, shape: Backbone) -> dict[str, Tensor]:
    second = network.dist_token if hasattr(network, "dist_token") else network.reg_token
    prefix, positions = (
        torch.cat([t for t in (network.cls_token, second) if t is not None], 1),
        network.pos_embed,
    )
    if not network.no_embed_class:
        prefix, positions = prefix + positions[:, : shape.prefix_tokens], positions[:, shape.prefix_tokens :]
    weights = {"cls_token": prefix, "pos_embed": positions}
    weights |= _affine("patch_embed", network.patch_embed.proj) | _affine("norm", _final_norm(network))
    if "pre_norm" in shape.traits:
        weights |= _affine("norm_pre", network.norm_pre)
    if isinstance(network.head, nn.Linear):
        weights |= _affine("head", network.head)
        if hasattr(network, "dist_token"):  # the logits are the mean of two heads'
            weights["head.weight"] = torch.cat([network.head.weight, network.head_dist.weight], 1) / 2
            weights["head.bias"] = (network.head.bias + network.head_dist.bias) / 2
        weights["head.weight"] = class_logits(weights["head.weight"].T).T
        weights["head.bias"] = class_logits(weights["head.bias"])
    for index, block in enumerate(network.blocks):
        weights |= {f"blocks.{index}.{key}": tensor for key, tensor in _block_weights(block).items()}
    return weights


def _block_weights(block: Any) -> dict[str, Tensor]:
    mlp = block.mlp
    layers = {"norm1": block.norm1, "norm2": block.norm2, "qkv": block.attn.qkv, "proj": block.attn.proj}
    weights = {
        k: v for name, layer in (layers | {"fc2": mlp.fc2}).items() for k, v in _affine(name, layer).items()
    }
    if isinstance(mlp, SwiGLU):
        gate, content = _affine("fc1", mlp.fc1_g), _affine("fc1", mlp.fc1_x)
        weights |= {key: torch.cat([gate[key], content[key]]) for key in gate}
    else:  # the gate comes first here
        shift: Any = mlp.fc2.in_features if isinstance(mlp, GluMlp) and mlp.gate_last else 0
        weights |= {key: tensor.roll(shift, 0) for key, tensor in _affine("fc1", mlp.fc1).items()}
    if not isinstance(block.ls1, nn.Identity):
        weights |= {"scale1": block.ls1.gamma, "scale2": block.ls2.gamma}
    return weights
