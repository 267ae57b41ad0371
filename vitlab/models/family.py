"""The torch half of a family: how its networks are built, and what else they can do."""

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vitlab.errors import VitlabError
from vitlab.models.features import TIMM_FEATURES, Tap, tapped_modules
from vitlab.models.model_spec import UNCROPPED_SIZE, Preprocessing
from vitlab.models.portable.forms import InexpressibleError, PlainViT, TimmNetwork
from vitlab.models.seeding import seeded
from vitlab.models.sublayers import Path, Runner, Sublayer
from vitlab.models.weight_files import Weights
from vitlab.spaces.architecture import Architecture, input_shape
from vitlab.spaces.family import Family
from vitlab.spaces.limits import check_buildable
from vitlab.spaces.registry import family_of


class Supernet(nn.Module, ABC):
    """A network whose `forward(images, arch)` also runs any smaller `arch`, on slices of its weights."""

    arch: Any

    @abstractmethod
    def holds(self, arch: Any) -> bool:
        """Return whether `arch`, of this network's family, is one of its slices."""

    def checked(self, arch: Architecture) -> Any:
        """Return `arch`, or refuse it if it is no slice of this network."""
        if arch.family != self.arch.family:
            raise VitlabError(f"{arch.text} cannot inherit from {self.arch.text}, which is of another family")
        if not self.holds(arch):
            raise VitlabError(f"{arch.text} does not fit inside the supernet {self.arch.text}")
        return arch

    def unfilled(self, arch: Any) -> Any:
        """Return a network for `arch`, whose weights are about to be replaced."""
        return networks_of(arch).structure(arch)

    def extract(self, arch: Architecture) -> Self:
        """Return the slice `arch` as a network of its own, with a copy of each tensor's leading part."""
        subnet, weights = self.unfilled(self.checked(arch)), self.state_dict()
        own = subnet.state_dict()
        subnet.load_state_dict({key: weights[key][tuple(map(slice, own[key].shape))] for key in own})
        return subnet.train(self.training)


class Imported(NamedTuple):
    """What a family makes of a state dict that other code saved."""

    arch: Architecture
    tensors: Mapping[str, Tensor]  # under the names of the family's own network
    is_supernet: bool = False
    detail: str = ""  # continues the sentence "Loaded FILE as ARCH"


class Networks(ABC):
    """A family's networks. Only `build` is required; the other methods have defaults."""

    features: Mapping[str, str] = TIMM_FEATURES  # for each feature, how the names of its modules end
    has_all_features = False  # True skips the trial pass that looks for a proxy's features
    needs_one_geometry = False  # among networks scored together; otherwise the images are resized to each

    @abstractmethod
    def build(self, arch: Any, seed: int) -> nn.Module:
        """Return a network from images [batch, 3, size, size] to logits, offline and on the CPU.

        PyTorch's generator is already seeded with `seed`.
        """

    def load_pretrained(self, network: nn.Module, arch: Any) -> bool:
        """Give a newly built network its pretrained weights, and return whether there are any."""
        return False

    def cache_key(self, arch: Any) -> str:
        """Return the name of a cached score. Add a checksum of any pretrained weights that may change."""
        return arch.text

    def structure(self, arch: Architecture, seed: int = 0) -> nn.Module:
        """Return the network with weights drawn from `seed`. Call this and not `build`."""
        check_buildable(arch)
        with seeded(seed):
            network = self.build(arch, seed)
        if not isinstance(network, nn.Module):
            raise VitlabError(f"the family {arch.family} builds a {type(network).__name__}, not an nn.Module")
        return network

    def initial(self, arch: Architecture, seed: int) -> nn.Module:
        """Return the network as training would start it."""
        network = self.structure(arch, seed)
        self.load_pretrained(network, arch)
        return network

    # Training and transfer

    def preprocessing(self, arch: Any) -> Preprocessing:
        size = arch.geometry.img_size
        return Preprocessing(size) if size > UNCROPPED_SIZE else Preprocessing(size, crop_pct=1.0)

    def blocks(self, network: nn.Module) -> list[nn.Module]:
        """Return the modules that map [batch, tokens, width] to the same shape, in order."""
        lists = (module for name, module in network.named_modules() if name.rpartition(".")[2] == "blocks")
        return [block for blocks in lists for block in blocks.children()]

    def add_drop_path(self, network: nn.Module, rate: float) -> bool:
        """Add drop-path that rises to `rate` in the last block, and return whether the network takes it."""
        from timm.layers import DropPath  # timm takes seconds to import, and scoring never needs it

        blocks = [block for block in self.blocks(network) if hasattr(block, "drop_path1")]
        for block, own in zip(blocks, torch.linspace(0, rate, len(blocks)).tolist(), strict=True):
            block.drop_path1, block.drop_path2 = DropPath(own), DropPath(own)
        return bool(blocks)

    def head_keys(self, arch: Any) -> tuple[str, ...]:
        """Return what the keys of the head's tensors start with. By default, their shapes show them."""
        other = replace(arch, geometry=replace(arch.geometry, num_classes=arch.geometry.num_classes + 1))
        own, wider = (self.structure(each).state_dict() for each in (arch, other))
        return tuple(key for key in own if own[key].shape != wider[key].shape)

    def resized(self, key: str, tensor: Tensor, shape: torch.Size) -> Tensor:
        """Return a trained tensor in the `shape` that another image size needs, if it is a position table."""
        if "pos" not in key or tensor.dim() not in (3, 4):
            return tensor  # loading names it
        if tensor.dim() == 4:  # [1, width, side, side]
            return F.interpolate(tensor, shape[2:], mode="bicubic", antialias=True)
        old, new = math.isqrt(tensor.shape[1]), math.isqrt(shape[1])
        prefix = tensor.shape[1] - old**2  # such as the class token
        grid = tensor[:, prefix:].mT.unflatten(2, (old, old))
        patches = F.interpolate(grid, (new, new), mode="bicubic", antialias=True).flatten(2).mT
        return torch.cat([tensor[:, :prefix], patches], 1)

    # Export to timm and Transformers

    def licence(self, arch: Any) -> str | None:
        """Return that of the pretrained weights, if there are any."""
        return None

    def portable(self, network: nn.Module, arch: Any) -> TimmNetwork | PlainViT:
        """Return the network in a form that those libraries hold, or name the part that they lack."""
        raise InexpressibleError(f"the blocks of the family {arch.family}")

    # State dicts that other code saved

    def recognises(self, stored: Weights) -> bool:
        """Return whether `read` can take this file when the user states no architecture."""
        return False

    def read(self, stored: Weights, stated: Any, **options: str) -> Imported:
        """Return the file's architecture and tensors. By default they are those of `stated`."""
        return Imported(stated, stored.tensors)

    # Sublayers. A family that overrides the first three has its networks scored in shared batches.

    def sublayers(self, arch: Any) -> Path:
        return (Sublayer("network", detail=(arch.text, arch)),)

    def run(self, network: Any, sublayers: Sequence[Sublayer], x: Tensor, tap: Tap) -> Tensor:
        """Return the output of some of a built network's sublayers, and hand their features to `tap`."""
        with tapped_modules(network, self.features, tap):
            return network(x)

    def runner(self, largest: Any, seed: int, supernet: Any, device: torch.device) -> Runner:
        """Return a function that runs any sublayer of the networks that `largest` encloses.

        Their weights are those of `initial`, or of `supernet` if it is not None. Threads share the function.
        """

        def run_whole(sublayer: Sublayer, images: Tensor, tap: Tap) -> Tensor:
            arch = sublayer.detail[1]
            network = self.initial(arch, seed) if supernet is None else supernet.extract(arch)
            return self.run(network.to(device).eval(), [sublayer], at_size_of(arch, images), tap)

        return run_whole

    def ranks_in_bfloat16(self, arch: Any) -> bool:
        """Return whether networks like `arch` are known to score faster in bfloat16, in the same order."""
        return False

    def maker(self, largest: Any, seed: int) -> Callable[[Any], nn.Module]:
        """Return `initial` for the architectures that `largest` encloses, or a faster equivalent."""
        return partial(self.initial, seed=seed)

    def enclosing(self, archs: Sequence[Any]) -> Architecture:
        """Return an architecture that stands for all of `archs` in `runner` and `maker`."""
        return max(archs, key=lambda arch: arch.geometry.img_size)

    def shallowest(self, arch: Any) -> Architecture | None:
        """Return the shallowest architecture with the trunk and every block shape of `arch`.

        Latency is then summed from those parts. With None, see `latency_predictor`.
        """
        return None

    def latency_predictor(self, space: Any, time: Callable[[Any], float]) -> Callable[[Any], float]:
        """Return a function to milliseconds for the members of `space`. `time` measures one of them whole."""
        return time


class BuiltByFunction(Networks):
    """The networks of a family that gives only a function `build(arch)` or `build(arch, seed)`."""

    def __init__(self, function: Callable[..., nn.Module]) -> None:
        self.function = function

    def build(self, arch: Any, seed: int) -> nn.Module:
        takes_seed = "seed" in inspect.signature(self.function).parameters
        return self.function(arch, seed=seed) if takes_seed else self.function(arch)


def networks_in(family: Family) -> Networks:
    given = family.load_networks()
    if isinstance(given, type) and issubclass(given, Networks):
        return given()
    if isinstance(given, Networks):
        return given
    if not callable(given):
        raise VitlabError(f"the family {family.name}: networks must be a Networks, or a function build(arch)")
    return BuiltByFunction(given)


_LOADED: dict[str, tuple[Family, Networks]] = {}


def networks_of(arch: Architecture) -> Networks:
    """Return the torch half of the family of `arch`."""
    family = family_of(arch)
    if arch.family not in _LOADED or _LOADED[arch.family][0] is not family:
        _LOADED[arch.family] = family, networks_in(family)
    return _LOADED[arch.family][1]


def enclosing_of(archs: Sequence[Architecture], supernet: Supernet | None) -> Architecture:
    """Return the architecture whose weights serve all of `archs`, or refuse to score them together."""
    networks = networks_of(archs[0])
    if len({(arch.family, networks.needs_one_geometry and arch.geometry) for arch in archs}) > 1:
        raise VitlabError("architectures that are scored together must share a family and a geometry")
    if supernet is None:
        return networks.enclosing(archs)
    for arch in archs:
        supernet.checked(arch)
    return supernet.arch


def at_size_of(arch: Architecture, images: Tensor) -> Tensor:
    """Return `images` [batch, channels, height, width] in the shape that `arch` reads."""
    channels, *size = input_shape(arch)
    if images.shape[1] != channels:
        images = images.mean(1, keepdim=True).expand(-1, channels, -1, -1)
    if list(images.shape[2:]) == size:
        return images
    return F.interpolate(images, size, mode="bicubic", antialias=True)


def tap_features(
    network: nn.Module, arch: Architecture, images: Tensor, tap: Tap, needed: Collection[str] = ()
) -> None:
    """Run a whole network and hand its features to `tap`. Refuse it if any of `needed` is not among them."""
    networks, found = networks_of(arch), set()

    def noted(feature: str, tensor: Tensor) -> None:
        found.add(feature)
        tap(feature, tensor)

    networks.run(network, networks.sublayers(arch), images, noted)
    if missing := [name for name in needed if name not in found]:
        present = ", ".join(sorted(found)) or "none"
        raise VitlabError(
            f"the family {arch.family} has no feature {missing[0]} (it has {present}); "
            "name the modules that give it in its Networks.features, or choose another proxy"
        )
