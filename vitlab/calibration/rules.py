"""Layer-wise relevance propagation as gradient × input under a changed backward pass.

Each rule gives the usual output, but is linear in its input, with one factor held constant.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from timm.layers import GluMlp, SwiGLU
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode


def layer_norm_rule(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Compute LayerNorm, with no gradient through the standard deviation."""
    centred = input - input.mean(-1, keepdim=True)
    output = centred * centred.detach().square().mean(-1, keepdim=True).add_(eps).rsqrt_()
    if weight is None:
        return output
    return output * weight if bias is None else torch.addcmul(bias, output, weight)


def rms_norm_rule(
    input: Tensor, normalized_shape: Sequence[int], weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    """Compute RMSNorm, with no gradient through the root mean square."""
    eps = torch.finfo(input.dtype).eps if eps is None else eps
    output = input * input.detach().square().mean(-1, keepdim=True).add_(eps).rsqrt_()
    return output if weight is None else output * weight


def gelu_rule(input: Tensor, approximate: str = "none") -> Tensor:
    """Compute GELU as input × gate, with no gradient through the gate."""
    x = input.detach()
    if approximate == "tanh":
        return input * torch.sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))
    return input * (x * math.sqrt(0.5)).erf_().add_(1).mul_(0.5)


def silu_rule(input: Tensor, inplace: bool = False) -> Tensor:
    """Compute SiLU as input × sigmoid, with no gradient through the sigmoid."""
    return input * input.detach().sigmoid()


def attention_rule(query: Tensor, key: Tensor, value: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """Compute attention, with no gradient through the attention weights."""
    return F.scaled_dot_product_attention(query.detach(), key.detach(), value, *args, **kwargs)


_RULES: Mapping[Any, Callable[..., Tensor]] = {
    F.layer_norm: layer_norm_rule,
    F.rms_norm: rms_norm_rule,
    F.gelu: gelu_rule,
    F.silu: silu_rule,
    F.scaled_dot_product_attention: attention_rule,
}
# The same factors, where a model spells them out: unfused attention, QuickGELU and RMSNorm.
_CONSTANTS = frozenset({Tensor.softmax, torch.sigmoid, torch.rsqrt})


class _Rules(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        output = _RULES.get(func, func)(*args, **kwargs or {})
        return output.detach() if func in _CONSTANTS else output


@contextmanager
def lrp_rules(network: nn.Module) -> Iterator[None]:
    """Make forward passes within this context use LRP's backward rules.

    The network is unchanged afterwards.
    """
    with ExitStack() as stack:
        for module in network.modules():
            # A whole branch is the gate.
            if isinstance(module, GluMlp | SwiGLU) or getattr(module, "is_gated", False):
                activation = module.get_submodule("act")
                stack.enter_context(activation.register_forward_hook(lambda _, __, gate: gate.detach()))
        stack.enter_context(_Rules())
        yield
