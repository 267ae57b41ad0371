"""Fewer heads and MLP channels: drop what the rest reconstruct best, and refit the layer that read them."""

import torch
from torch import Tensor, nn

from vitlab.models.pretrained.network import Block, Tokens

RIDGE = 1e-3  # as a share of the inputs' mean variance
_ROUNDS = 8  # in which channels are dropped; each is one matrix inversion


def refit(inputs: Tensor, layer: nn.Linear, group: int, wanted: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return the `wanted` groups of `layer`'s inputs to keep, and the weight and bias that then fit it best.

    `inputs` is [samples, inputs], and a group is a run of `group` of them.
    """
    weight, mean = layer.weight.double(), inputs.mean(0).double()
    centred = inputs - inputs.mean(0)
    gram = (centred.T @ centred).double() / len(inputs)
    gram.diagonal().add_(RIDGE * gram.diagonal().mean() + 1e-12)
    covariance = gram @ weight.T  # with the ridge in it, the penalty is on the change of the weights
    kept = torch.arange(len(gram) // group, device=gram.device)
    step = -(-(len(kept) - wanted) // _ROUNDS)
    while True:
        columns = (group * kept[:, None] + torch.arange(group, device=gram.device)).flatten()
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram[columns][:, columns]))
        fitted = inverse @ covariance[columns]  # [kept inputs, outputs]
        if len(kept) == wanted:
            bias = layer.bias.double() + weight @ mean - fitted.T @ mean[columns]
            return kept, fitted.T.float(), bias.float()
        # The squared error that dropping a group adds, once the others are refitted.
        own = inverse.view(len(kept), group, len(kept), group).diagonal(dim1=0, dim2=2).permute(2, 0, 1)
        rows = fitted.view(len(kept), group, -1)
        errors = (rows * torch.linalg.solve(own, rows)).sum((1, 2))
        kept = kept[errors.argsort(stable=True)[min(step, len(kept) - wanted) :].sort().values]


@torch.no_grad()
def narrow(whole: Block, cut: Block, batches: list[Tokens]) -> list[Tokens]:
    """Give `cut` the weights that imitate `whole` on its inputs `batches`, and return its outputs."""
    wide = ("qkv.", "proj.", "fc1.", "fc2.")
    cut.load_state_dict({k: v for k, v in whole.state_dict().items() if not k.startswith(wide)}, strict=False)
    head_width = whole.proj.in_features // whole.heads
    mixed = torch.cat([whole.mix(tokens)[0].flatten(0, 1) for tokens in batches])
    _shrink(mixed, (whole.qkv, whole.proj), (cut.qkv, cut.proj), head_width)
    batches = [cut.after_attention(tokens) for tokens in batches]
    channels = torch.cat([whole.channels(tokens.values).flatten(0, 1) for tokens in batches])
    _shrink(channels, (whole.fc1, whole.fc2), (cut.fc1, cut.fc2), 1)
    return [cut.after_mlp(tokens) for tokens in batches]


def _shrink(
    inputs: Tensor, whole: tuple[nn.Linear, nn.Linear], cut: tuple[nn.Linear, nn.Linear], group: int
) -> None:
    """Each pair is the layer that makes `inputs`, perhaps in stacked parts, and the one that reads them."""
    groups = whole[1].in_features // group
    kept, weight, bias = refit(inputs, whole[1], group, cut[1].in_features // group)
    for name in ("weight", "bias"):
        getattr(cut[0], name).copy_(
            getattr(whole[0], name).unflatten(0, (-1, groups, group))[:, kept].flatten(0, 2)
        )
    cut[1].weight.copy_(weight)
    cut[1].bias.copy_(bias)
