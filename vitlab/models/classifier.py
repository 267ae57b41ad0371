"""A network together with its description, and the ways to derive one from another."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vitlab.errors import VitlabError
from vitlab.models.autoformer import AutoFormer
from vitlab.models.model_spec import ModelSpec
from vitlab.models.weight_files import load_exactly
from vitlab.spaces.architecture import IMAGENET, Architecture
from vitlab.spaces.autoformer.architecture import AutoFormerArch
from vitlab.spaces.pit.architecture import PitArch
from vitlab.spaces.shapes import block_shapes
from vitlab.storage.places import located


@dataclass
class Classifier:
    """`network` maps normalised images [batch, 3, size, size] to logits. `notes` are for the user."""

    network: nn.Module
    spec: ModelSpec
    notes: tuple[str, ...] = ()
    drop_path: float = 0.0

    def noting(self, *notes: str) -> "Classifier":
        return replace(self, notes=(*self.notes, *notes))


def from_spec(spec: ModelSpec, *, seed: int = 0, drop_path: float = 0.0) -> Classifier:
    """The network that `spec` describes, with initial weights."""
    if spec.feedback is not None:
        raise VitlabError(
            "a model with token feedback can only be evaluated, exported, diagnosed or calibrated further; "
            "its fold-back (calibration=dim calibration.extras=[fold_back]) is a plain model"
        )
    if isinstance(spec.arch, AutoFormerArch):
        return Classifier(AutoFormer(spec.arch, seed=seed, drop_path=drop_path), spec, (), drop_path)
    # timm takes seconds to import, and AutoFormer does without it.
    if isinstance(spec.arch, PitArch):
        from vitlab.models.pit import build_pit

        return Classifier(build_pit(spec.arch, seed=seed, drop_path=drop_path), spec, (), drop_path)
    from vitlab.models.timm_networks import build_timm

    network, notes = build_timm(spec, seed, drop_path)
    return Classifier(network, spec, notes, drop_path)


def from_arch(arch: Architecture, *, seed: int, drop_path: float = 0.0) -> Classifier:
    return from_spec(ModelSpec.of_arch(arch), seed=seed, drop_path=drop_path)


def adapt(
    classifier: Classifier,
    *,
    classes: Sequence[str] | int | None,
    seed: int,
    img_size: int | None = None,
    crop_pct: float | None = None,
    interpolation: str | None = None,
    drop_path: float | None = None,
) -> Classifier:
    """A copy for other classes (names, or only their number) or other images. None keeps a setting."""
    old = classifier.spec
    with located(old.title):
        spec = old.changed(classes=classes, img_size=img_size, crop_pct=crop_pct, interpolation=interpolation)
    adapted = from_spec(spec, seed=seed, drop_path=classifier.drop_path if drop_path is None else drop_path)
    weights, fresh = dict(classifier.network.state_dict()), adapted.network.state_dict()
    sizes, notes = (old.preprocessing.img_size, spec.preprocessing.img_size), []

    if spec.num_classes != old.num_classes or old.classes not in (None, spec.classes):
        old_head, new_head = head_prefixes(classifier), head_prefixes(adapted)
        weights = {key: tensor for key, tensor in weights.items() if not key.startswith(old_head)}
        weights |= {key: tensor for key, tensor in fresh.items() if key.startswith(new_head)}
        had = f"one for {old.num_classes:,} other classes" if old.num_classes else "none"
        notes.append(f"The model gets a new head for {spec.num_classes:,} classes; it had {had}.")
    if stale := [key for key in fresh if key in weights and weights[key].shape != fresh[key].shape]:
        # Interpolation would shrink the deviation of initial weights.
        weights |= _resized(weights, adapted) if old.trained else {key: fresh[key] for key in stale}
        notes.append(f"Resized the position embedding from {sizes[0]} px to {sizes[1]} px.")
    with located(f"{old.title} cannot be adapted to {sizes[1]} px and {spec.num_classes:,} classes"):
        load_exactly(adapted.network, weights, "the new network")
    adapted.network.train(classifier.network.training)
    return replace(adapted, notes=(*classifier.notes, *(notes if old.trained else ()), *adapted.notes))


def subnet(classifier: Classifier, arch: Architecture) -> Classifier:
    """The slice `arch`, with a copy of the weights that it inherits."""
    spec, whole = classifier.spec, classifier.spec.arch
    if whole is None or whole.family != arch.family:
        raise VitlabError(f"{arch.text} is not of the same family as {spec.title}")
    notes = []
    if arch.geometry not in (IMAGENET, whole.geometry):  # a file without a geometry reads as ImageNet's
        if arch.geometry.patch_size != whole.geometry.patch_size:
            raise VitlabError(f"{arch.text} has another patch size than {spec.title}")
        notes.append(f"{arch.text} takes the image size and the classes of {spec.title}.")
    arch = replace(arch, geometry=whole.geometry)
    if block_shapes(arch) == block_shapes(whole):
        return replace(classifier, spec=replace(spec, is_supernet=False)).noting(*notes)
    if not isinstance(classifier.network, AutoFormer) or not isinstance(arch, AutoFormerArch):
        raise VitlabError(f"{arch.text} is not {spec.title}, and only AutoFormer's subnets inherit weights")
    notes.append(f"{arch.text} inherits its weights from {spec.title}.")
    if spec.trained and not spec.is_supernet:
        notes.append("Warning: that network was not trained as a supernet, so expect its slices to do badly.")
    sliced = replace(spec, arch=arch, is_supernet=False)
    return Classifier(classifier.network.extract(arch), sliced, (*classifier.notes, *notes))


def head_prefixes(classifier: Classifier) -> tuple[str, ...]:
    """What the keys of the head's tensors start with."""
    if classifier.spec.arch is not None:
        return ("head.",)
    from vitlab.models import timm_networks

    return timm_networks.head_prefixes(classifier.network)


def _resized(weights: Mapping[str, Tensor], target: Classifier) -> dict[str, Tensor]:
    """The tensors whose shape depends on the image size, interpolated for `target`."""
    arch = target.spec.arch
    if arch is None:
        from vitlab.models.timm_networks import translated

        return translated(weights, target.network, target.spec)
    table, side = weights["pos_embed"], arch.grids[0]
    if isinstance(arch, PitArch):  # [1, width, side, side]
        return {"pos_embed": F.interpolate(table, (side, side), mode="bicubic", antialias=True)}
    grid = table[:, 1:].mT.unflatten(2, (math.isqrt(table.shape[1] - 1), -1))
    patches = F.interpolate(grid, (side, side), mode="bicubic", antialias=True).flatten(2).mT
    return {"pos_embed": torch.cat([table[:, :1], patches], 1)}
