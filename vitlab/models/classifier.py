"""A network together with its description, and the ways to derive one from another."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from vitlab.errors import VitlabError
from vitlab.models.family import Supernet, networks_of
from vitlab.models.features import block_outputs
from vitlab.models.model_spec import ModelSpec, Size, size_in_words
from vitlab.models.weight_files import load_exactly
from vitlab.spaces.architecture import IMAGENET, Architecture, input_shape
from vitlab.spaces.shapes import block_shapes, has_blocks
from vitlab.storage.places import located


@dataclass
class Classifier:
    """A network and its description.

    `network` maps normalised images [batch, channels, height, width] to logits. `notes` are for the user.
    """

    network: nn.Module
    spec: ModelSpec
    notes: tuple[str, ...] = ()
    drop_path: float = 0.0

    def noting(self, *notes: str) -> "Classifier":
        return replace(self, notes=(*self.notes, *notes))


def from_spec(spec: ModelSpec, *, seed: int = 0, drop_path: float = 0.0) -> Classifier:
    """Return the network that `spec` describes, offline, with weights drawn from `seed`."""
    if spec.feedback is not None:
        raise VitlabError(
            "a model with token feedback can only be evaluated, exported, diagnosed or calibrated further; "
            "its fold-back (calibration=dim calibration.extras=[fold_back]) is a plain model"
        )
    if spec.arch is None:
        from vitlab.models.timm_networks import build_timm  # timm takes seconds to import

        network, has_drop_path = build_timm(spec, seed, drop_path)
    else:
        network = (networks := networks_of(spec.arch)).structure(spec.arch, seed)
        has_drop_path = bool(drop_path) and networks.add_drop_path(network, drop_path)
    notes = (f"{spec.title} has no drop-path, so none is used.",) if drop_path and not has_drop_path else ()
    return Classifier(network, spec, notes, drop_path)


def from_arch(arch: Architecture, *, seed: int, drop_path: float = 0.0, **preprocessing: Any) -> Classifier:
    """Return the model as training starts it: with its family's pretrained weights, if there are any."""
    spec = ModelSpec.of_arch(arch).changed(**preprocessing)
    model = from_spec(spec, seed=seed, drop_path=drop_path)
    is_pretrained = networks_of(arch).load_pretrained(model.network, spec.arch)
    return replace(model, spec=replace(spec, trained=is_pretrained, licence=networks_of(arch).licence(arch)))


def adapt(
    classifier: Classifier,
    *,
    classes: Sequence[str] | int | None,
    seed: int,
    img_size: Size | None = None,
    crop_pct: float | None = None,
    interpolation: str | None = None,
    drop_path: float | None = None,
) -> Classifier:
    """Return a copy for other classes (names, or only their number) or other images. None keeps a setting."""
    old = classifier.spec
    with located(old.title):
        spec = old.changed(classes=classes, img_size=img_size, crop_pct=crop_pct, interpolation=interpolation)
    gets_new_head = spec.num_classes != old.num_classes or old.classes not in (None, spec.classes)
    spec = replace(spec, temperature=1.0) if gets_new_head else spec
    adapted = from_spec(spec, seed=seed, drop_path=classifier.drop_path if drop_path is None else drop_path)
    weights, fresh = dict(classifier.network.state_dict()), adapted.network.state_dict()
    sizes, notes = [size_in_words(each.preprocessing.img_size) for each in (old, spec)], []

    if gets_new_head:
        old_head, new_head = head_prefixes(classifier), head_prefixes(adapted)
        weights = {key: tensor for key, tensor in weights.items() if not key.startswith(old_head)}
        weights |= {key: tensor for key, tensor in fresh.items() if key.startswith(new_head)}
        had = f"one for {old.class_count:,} other classes" if old.num_classes else "none"
        notes.append(f"The model gets a new head for {spec.class_count:,} classes; it had {had}.")
    regridded = _regridded(classifier, adapted) if old.trained else {}
    weights |= regridded
    if stale := [key for key in fresh if key in weights and weights[key].shape != fresh[key].shape]:
        # Interpolation would shrink the deviation of initial weights.
        weights |= _resized(weights, stale, adapted) if old.trained else {key: fresh[key] for key in stale}
    if stale or regridded:
        notes.append(f"Resized the position embedding from {sizes[0]} to {sizes[1]}.")
    with located(f"{old.title} cannot be adapted to {sizes[1]} and {spec.class_count:,} classes"):
        load_exactly(adapted.network, weights, "the new network")
    adapted.network.train(classifier.network.training)
    return replace(adapted, notes=(*classifier.notes, *(notes if old.trained else ()), *adapted.notes))


def subnet(classifier: Classifier, arch: Architecture) -> Classifier:
    """Return the slice `arch`, with a copy of the weights that it inherits."""
    spec, whole = classifier.spec, classifier.spec.arch
    if whole is None or whole.family != arch.family:
        raise VitlabError(f"{arch.text} is not of the same family as {spec.title}")
    notes = []
    if arch.geometry not in (IMAGENET, whole.geometry):  # a file without a geometry reads as ImageNet's
        if arch.geometry.patch_size != whole.geometry.patch_size:
            raise VitlabError(f"{arch.text} has another patch size than {spec.title}")
        notes.append(f"{arch.text} takes the image size and the classes of {spec.title}.")
    arch = replace(arch, geometry=whole.geometry)
    if arch == whole or (has_blocks(arch) and block_shapes(arch) == block_shapes(whole)):
        return replace(classifier, spec=replace(spec, is_supernet=False)).noting(*notes)
    if not isinstance(classifier.network, Supernet):
        raise VitlabError(f"{arch.text} is not {spec.title}, and the networks of its family share no weights")
    notes.append(f"{arch.text} inherits its weights from {spec.title}.")
    if spec.trained and not spec.is_supernet:
        notes.append("Warning: that network was not trained as a supernet, so expect its slices to do badly.")
    sliced = replace(spec, arch=arch, is_supernet=False, temperature=1.0)
    return Classifier(classifier.network.extract(arch), sliced, (*classifier.notes, *notes))


def head_prefixes(classifier: Classifier) -> tuple[str, ...]:
    """Return what the keys of the head's tensors start with."""
    if (arch := classifier.spec.arch) is not None:
        return networks_of(arch).head_keys(arch)
    from vitlab.models import timm_networks

    return timm_networks.head_prefixes(classifier.network)


def blocks_of(classifier: Classifier) -> list[tuple[nn.Module, int]]:
    """Return each block of a family's network, with the width of its output."""
    network, spec = classifier.network, classifier.spec
    blocks = [] if spec.arch is None else networks_of(spec.arch).blocks(network)
    if not blocks:
        raise VitlabError(f"{spec.title} shows no blocks; its family can list them in Networks.blocks")
    shape, was_training = spec.preprocessing.input_shape, network.training
    with block_outputs(blocks) as outputs, torch.no_grad():
        network.eval()(next(network.parameters()).new_zeros(1, *shape))
    network.train(was_training)
    return [(block, outputs[place].shape[-1]) for place, block in enumerate(blocks)]


def _grid(model: Classifier) -> list[int]:
    """Return the rows and columns of its patches, or nothing for a network without any."""
    if (arch := model.spec.arch) is not None:
        return [side // arch.geometry.patch_size for side in input_shape(arch)[1:]]
    return list(getattr(getattr(model.network, "patch_embed", None), "grid_size", None) or ())


def _regridded(old: Classifier, new: Classifier) -> dict[str, Tensor]:
    """Return the position table for the grid of `new`, if either grid is not square.

    A table's length does not show such a grid, and two grids can have the same length.
    """
    grids, table = [_grid(new), _grid(old)], getattr(old.network, "pos_embed", torch.empty(0))
    if grids[0] == grids[1] or all(len(set(grid)) == 1 for grid in grids) or getattr(table, "ndim", 0) != 3:
        return {}
    from vitlab.models.timm_networks import resampled_positions  # timm takes seconds to import

    prefix = table.shape[1] - math.prod(grids[1])
    return {"pos_embed": resampled_positions(table.detach(), grids[1], grids[0], prefix)}


def _resized(weights: Mapping[str, Tensor], stale: Sequence[str], target: Classifier) -> dict[str, Tensor]:
    """Return the `stale` tensors, whose shapes depend on the image size, interpolated for `target`."""
    if target.spec.arch is None:
        from vitlab.models.timm_networks import translated

        return translated(weights, target.network)
    networks, wanted = networks_of(target.spec.arch), target.network.state_dict()
    return {key: networks.resized(key, weights[key], wanted[key].shape) for key in stale}
