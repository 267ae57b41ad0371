"""The backbone of a state dict that names none, from its shapes."""

from dataclasses import replace

from torch import Tensor

from vitlab.errors import VitlabError
from vitlab.models.backbones import Backbone, as_trained, differing_tags
from vitlab.models.model_spec import ModelSpec, Preprocessing, Size
from vitlab.models.vit_names import in_timm_names, is_from_transformers
from vitlab.models.vit_shapes import (
    behaviour,
    heads_shown,
    is_plain_vit,
    is_staged,
    possible_heads,
    published_with_shapes,
    vit_arguments,
)
from vitlab.models.weight_files import Weights
from vitlab.spaces.registry import families


def recognised(stored: Weights, num_heads: int | None, img_size: Size | None) -> tuple[Backbone, str]:
    """Return the backbone that has the stored shapes, and a note on what was taken from where."""
    tensors, steps = in_timm_names(stored.tensors), stored.record.preprocessing()
    if not is_plain_vit(tensors):
        raise VitlabError(_unknown_kind(stored))
    kind, kwargs = vit_arguments(tensors, steps.get("img_size", img_size))
    num_heads = num_heads or _heads_stated(stored, tensors)
    published = {
        name: behaviour(network)
        for name, network in published_with_shapes(tensors, kwargs).items()
        if num_heads in (None, behaviour(network)[0])
    }
    if len(set(published.values())) > 1:
        raise VitlabError(
            "has the shapes of several networks, which differ in their heads, activations or norms; "
            f"valid choices: {', '.join(f'backbone.name={name}' for name in published)}"
        )
    title = f"a ViT of width {kwargs['embed_dim']} and depth {kwargs['depth']}"
    if num_heads is None:
        num_heads = _heads_of_published(tensors, title, {name: own[0] for name, own in published.items()})
    is_known = {"mean", "std"} <= steps.keys()
    if published and not is_from_transformers(stored.tensors):
        spec = as_trained(next(iter(published)), stored.record).spec.changed(**steps)
        backbone = Backbone(
            replace(spec, licence=None), dict, None if is_known else differing_tags(published)
        )
        return backbone, f"Its shapes are those of {', '.join(published)}, with {num_heads} attention heads."
    if is_from_transformers(stored.tensors) and "blocks.0.ls1.gamma" not in tensors:
        kwargs["norm_eps"] = 1e-12  # that library's default, but for DINOv2
    spec = ModelSpec(
        timm_name=kind,
        timm_kwargs=kwargs | {"num_heads": num_heads, "img_size": 224},
        origin=title,
        num_classes=0,
        preprocessing=Preprocessing(),
    ).changed(**{"img_size": 14 * kwargs["patch_size"]} | steps)
    note = f"It is read with {num_heads} attention heads, GELU and a LayerNorm ε of {kwargs['norm_eps']:g}."
    return Backbone(spec, dict, None if is_known else "the file does not record them"), note


def _heads_stated(stored: Weights, tensors: dict[str, Tensor]) -> int | None:
    """Return the number of heads in BEiT's tables of relative positions, or in the training settings."""
    tables = [t.shape[-1] for key, t in tensors.items() if key.endswith("relative_position_bias_table")]
    recorded = map(stored.record.arguments.get, ("num_heads", "num_attention_heads"))
    return next((count for count in (*tables, *recorded) if type(count) is int and count > 0), None)


def _heads_of_published(tensors: dict[str, Tensor], title: str, published: dict[str, int]) -> int:
    """Return the number of heads of the published networks, unless the weights show another."""
    shown, (name, usual) = heads_shown(tensors), next(iter(published.items()), (None, None))
    if usual is not None and shown in (None, usual):
        return usual
    choices = ", ".join(map(str, possible_heads(tensors["blocks.0.attn.qkv.weight"].shape[1])))
    cause = f"{name} has {usual}" if name else "no published ViT has these shapes"
    hint = f", and the weights suggest {shown}" if shown else ""
    raise VitlabError(
        f"is {title}, whose number of attention heads does not follow from its shapes: {cause}{hint}; "
        f"give its backbone.name, or backbone.num_heads, one of {choices}"
    )


def _unknown_kind(stored: Weights) -> str:
    if is_staged(stored.tensors):
        return (
            "is a staged transformer, such as S3 or Swin, and vitlab has no such family "
            f"(it has {', '.join(families())}); if timm has this network, name it with backbone.name"
        )
    return (
        f"{stored.entry} is of no known family (its first key is {next(iter(stored.tensors))}), "
        "and the file names no timm model; give its architecture as arch, or name its network with "
        "backbone.name, such as backbone.name=resnet18"
    )
