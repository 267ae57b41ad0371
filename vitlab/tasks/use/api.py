"""The Python API: score an architecture, build it, and load a checkpoint."""

import logging
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from torch import Tensor, nn

from vitlab.benchmarks.architecture_files import read_architecture
from vitlab.errors import VitlabError, unknown_name
from vitlab.models.checkpoints import Unrecorded, load_checkpoint
from vitlab.models.classifier import Classifier, from_arch
from vitlab.models.onnx_files import is_onnx, read_onnx
from vitlab.models.preprocessing_choice import Caution
from vitlab.proxies.closed_form import ClosedFormScorer
from vitlab.proxies.feature_proxy import FeatureProxy
from vitlab.proxies.forward import ForwardScorer
from vitlab.spaces.architecture import Architecture
from vitlab.storage.locations import user_path

log = logging.getLogger(__name__)
ENGINES = ("forward", "closed_form")


def score(
    arch: Architecture | str | Path,
    proxy: FeatureProxy | None = None,
    *,
    engine: str = "forward",
    seed: int = 0,
    images: Tensor | None = None,
) -> float:
    """Return the training-free score of an architecture, a canonical line or a file. Larger is better.

    The defaults are those of the `proxy` task. `images` are normalised, [inputs, 3, size, size]; without
    them one Gaussian image is drawn from `seed`, as the weights are.
    """
    archs, proxy = [_architecture(arch)], proxy or FeatureProxy()
    if engine not in ENGINES:
        raise VitlabError(unknown_name("engine", engine, ENGINES))
    if engine == "closed_form" and images is not None:
        raise VitlabError("images: the closed form reads none; leave them out, or use engine='forward'")
    scorer = (
        ForwardScorer(proxy, seed=_checked(seed), images=images, precision="auto")
        if engine == "forward"
        else ClosedFormScorer(proxy)
    )
    scorer.prepare(archs)
    return scorer(archs)[0]


def build(arch: Architecture | str | Path, seed: int = 0) -> nn.Module:
    """Return the initial network of an architecture, a canonical line or a file, in training mode."""
    return _network(from_arch(_architecture(arch), seed=_checked(seed)))


def load(
    path: str | Path,
    *,
    arch: Architecture | str | Path | None = None,
    backbone: str | None = None,
    qkv_order: str = "auto",
    weights: str = "auto",
    img_size: int | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    crop_pct: float | None = None,
    num_heads: int | None = None,
    head: Sequence[str] | None = None,
    head_activation: str | None = None,
) -> nn.Module:
    """Return the network in a checkpoint or an export, in evaluation mode.

    Its `spec` describes it, `classes` names its outputs, `transform` makes its input from a PIL image, and
    `classify` labels images.

    `arch` selects a subnet of a supernet, and `backbone` names the network of a bare state dict. The other
    arguments are the keys `supernet.qkv_order` and `backbone.weights`, `.img_size`, `.mean`, and so on.
    """
    unrecorded = Unrecorded(num_heads, [head] if isinstance(head, str) else head, head_activation)
    if is_onnx(path):
        if any(value is not None for value in (arch, backbone, img_size, mean, std, crop_pct, *unrecorded)):
            raise VitlabError(f"{path}: an ONNX file cannot be changed; give its path alone")
        return _ready_for_images(read_onnx(user_path(path)))
    chosen = None if arch is None else _architecture(arch)
    classifier = load_checkpoint(
        path,
        arch=chosen,
        backbone=backbone,
        qkv_order=qkv_order,
        weights=weights,
        img_size=img_size,
        preprocessing={"mean": mean, "std": std, "crop_pct": crop_pct},
        unrecorded=unrecorded,
    )
    return _ready_for_images(classifier)


def _architecture(arch: Architecture | str | Path) -> Architecture:
    return read_architecture(arch)[0] if isinstance(arch, str | PathLike) else arch


def _checked(seed: int) -> int:
    if not 0 <= seed < 2**32:
        raise VitlabError(f"seed={seed} is out of range; valid choices: 0 to {2**32 - 1}")
    return seed


def _ready_for_images(classifier: Classifier) -> nn.Module:
    from vitlab.tasks.use.predictions import conveniences  # scoring needs none of its imports

    network = _network(classifier)
    for name, value in conveniences(classifier).items():
        if not hasattr(network, name):  # a user's own network may need that name
            setattr(network, name, value)
    return network


def _network(classifier: Classifier) -> nn.Module:
    for note in classifier.notes:
        log.log(logging.WARNING if isinstance(note, Caution) else logging.INFO, "%s", note)
    classifier.network.spec = classifier.spec  # type: ignore[assignment]
    return classifier.network
