"""A classifier in the forms that other libraries can take."""

from typing import Any

import torch
from timm.layers import GluMlp, Mlp, PatchEmbed
from timm.models import split_model_name_tag
from torch import nn

from vitlab.models.checkpoints import plain_tensors
from vitlab.models.classifier import Classifier, head_prefixes
from vitlab.models.converted_vit import CONVERTED_BEIT, CONVERTED_NETWORKS
from vitlab.models.family import networks_of
from vitlab.models.model_spec import ModelSpec
from vitlab.models.portable.forms import InexpressibleError, PlainViT, TimmNetwork
from vitlab.models.timm_layout import ACTIVATIONS, unsupported_because
from vitlab.models.timm_networks import building_arguments


def forms_of(classifier: Classifier) -> tuple[TimmNetwork | None, PlainViT | None]:
    """Return the network in each form that it has, which is at least one."""
    spec, network = classifier.spec, classifier.network
    if spec.feedback is not None:
        raise InexpressibleError("token feedback, which runs the network twice")
    if spec.arch is not None:
        form = networks_of(spec.arch).portable(network, spec.arch)
        return (form, None) if isinstance(form, TimmNetwork) else (None, form)
    if spec.head_layers:
        raise InexpressibleError("a head of several layers")
    if spec.timm_kwargs.get("head_blocks", 1) > 1:
        raise InexpressibleError("a head that reads several blocks")
    if spec.timm_name == CONVERTED_BEIT:
        arguments = building_arguments(spec) | {"init_values": spec.timm_kwargs["init_values"] or 0}
        eps = arguments.pop("norm_eps")
        return TimmNetwork("beit_base_patch16_224", arguments, plain_tensors(classifier), norm_eps=eps), None
    plain = _plain_vit(network, spec)
    if spec.timm_name in CONVERTED_NETWORKS:
        if plain is None:
            raise InexpressibleError("the blocks of this converted model")
        return None, plain
    name, _ = split_model_name_tag(str(spec.timm_name))
    named = TimmNetwork(name, building_arguments(spec), plain_tensors(classifier), head_prefixes(classifier))
    return named, plain


def _plain_vit(network: Any, spec: ModelSpec) -> PlainViT | None:
    """Return the parts of timm's `VisionTransformer`, unless it has any beyond a `PlainViT`'s."""
    if unsupported_because(network) or not _has_plain_layers(network):
        return None
    grid = tuple(side // network.patch_embed.patch_size[0] for side in spec.preprocessing.input_shape[1:])
    if grid != network.patch_embed.grid_size:  # it resizes its positions at each call
        return None
    weights = {key: tensor.detach().cpu() for key, tensor in network.state_dict().items()}
    weights = {key.replace("fc_norm.", "norm."): tensor for key, tensor in weights.items()}
    for key in [key for key in weights if key.endswith(".weight")]:
        weights.setdefault(key.removesuffix("weight") + "bias", torch.zeros(len(weights[key])))
    leading = [weights.pop(key) for key in ("cls_token", "dist_token", "reg_token") if key in weights]
    tokens, positions = torch.cat(leading, 1), weights["pos_embed"]
    if not network.no_embed_class:
        own, positions = positions.tensor_split([network.num_prefix_tokens], 1)
        tokens = tokens + own
    weights |= {"cls_token": tokens, "pos_embed": positions}
    pooling = "mean" if network.global_pool == "avg" else "cls"
    if getattr(network, "mean_in_head", False):
        pooling = "both"
    elif hasattr(network, "dist_token"):
        pooling = "pair"
        if "head.weight" in weights:
            weights["head.weight"] = (
                torch.cat([weights["head.weight"], weights.pop("head_dist.weight")], 1) / 2
            )
            weights["head.bias"] = (weights["head.bias"] + weights.pop("head_dist.bias")) / 2
    block, is_late = network.blocks[0], isinstance(network.norm, nn.Identity)
    return PlainViT(
        weights, block.attn.num_heads, block.norm1.eps, ACTIVATIONS[type(block.mlp.act)], pooling, is_late
    )


def _has_plain_layers(network: Any) -> bool:
    block, stem = network.blocks[0], network.patch_embed
    inner_norms = block.attn.q_norm, block.attn.norm, block.mlp.norm, getattr(stem, "norm", None)
    return (
        type(stem) is PatchEmbed
        and len(set(stem.patch_size)) == 1
        and not stem.dynamic_img_pad
        and network.pos_embed is not None
        and not network.pool_include_prefix
        and all(isinstance(norm, nn.Identity) for norm in inner_norms)
        and isinstance(network.norm, nn.LayerNorm) != isinstance(network.fc_norm, nn.LayerNorm)
        and (type(block.mlp) is Mlp or (type(block.mlp) is GluMlp and not block.mlp.gate_last))
        and type(block.mlp.act) in ACTIVATIONS
        and isinstance(network.head, nn.Linear | nn.Identity)
    )
