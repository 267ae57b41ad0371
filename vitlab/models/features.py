"""How a network hands out its intermediate features."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from torch import Tensor, nn

Tap = Callable[[str, Tensor], None]
"""Called with a feature's name and its [batch, tokens, channels] tensor, which it must not change."""

INPUT = ":input"  # after a module's name, it stands for that module's input
TIMM_FEATURES = {
    "ep": "patch_embed",
    "ln_ep_in": "norm1:input",
    "ln_ep_out": "norm1",
    "qkv": "attn.qkv",
    "v_attn": "attn.proj:input",
    "mhsa_out": "attn.proj",
    "sc_msa_out": "norm2:input",
    "ln_2_sc_out": "norm2",
    "m1": "fc1",
    "gelu_out": "mlp.act",
    "m2": "fc2",
    "sc_mlp_out": "blocks.*",
}


def no_tap(feature: str, tensor: Tensor) -> None:
    """Ignore the feature."""


def tap_qkv(tap: Tap, qkv: Tensor) -> tuple[Tensor, ...]:
    """Hand out a [batch, tokens, 3A] tensor whole and in thirds, and return the thirds."""
    tap("qkv", qkv)
    thirds = qkv.chunk(3, -1)
    for feature, tensor in zip("qkv", thirds, strict=True):
        tap(feature, tensor)
    return thirds


def name_ends_with(name: str, pattern: str) -> bool:
    """Return whether the last parts of a dotted name are `pattern`, in which `*` stays within one part."""
    return PurePosixPath(*name.split(".")).match(pattern.replace(".", "/"))


@contextmanager
def tapped_modules(network: nn.Module, features: Mapping[str, str], tap: Tap) -> Iterator[None]:
    """Within this context, the modules that `features` names hand their tensors to `tap`."""

    def hand_out(feature: str, module: nn.Module, inputs: Any, output: Any = None) -> None:
        found = inputs if output is None else output
        tokens = _as_tokens(found[0] if isinstance(found, tuple) else found)
        if feature == "qkv":
            tap_qkv(tap, tokens)
        else:
            tap(feature, tokens)

    with ExitStack() as hooks:
        for name, module in network.named_modules():
            for feature, pattern in features.items():
                if name_ends_with(name, pattern.removesuffix(INPUT)):
                    is_input = pattern.endswith(INPUT)
                    register = module.register_forward_pre_hook if is_input else module.register_forward_hook
                    hooks.enter_context(register(partial(hand_out, feature)))
        yield


@contextmanager
def block_outputs(blocks: Sequence[nn.Module]) -> Iterator[dict[int, Tensor]]:
    """Yield a dict that gets each block's [batch, tokens, width] as it runs, by its place in `blocks`."""
    outputs: dict[int, Tensor] = {}

    def keep(place: int, block: nn.Module, inputs: Any, output: Tensor) -> None:
        outputs[place] = output

    with ExitStack() as hooks:
        for place, block in enumerate(blocks):
            hooks.enter_context(block.register_forward_hook(partial(keep, place)))
        yield outputs


def _as_tokens(tensor: Tensor) -> Tensor:
    """Return [batch, tokens, channels], also for [batch, channels, rows, columns] or [batch, channels]."""
    if tensor.dim() == 2:
        return tensor[:, None]
    return tensor if tensor.dim() == 3 else tensor.flatten(2).mT
