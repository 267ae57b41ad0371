"""Token merging (Bolya et al., 2023): alike patch tokens become one. All shapes but the batch are static."""

import torch
import torch.nn.functional as F
from torch import Tensor


def merge_tokens(
    tokens: Tensor, counts: Tensor, keys: Tensor, merged: int, prefix: int
) -> tuple[Tensor, Tensor]:
    """Return `tokens` [batch, n, width] and `counts` [batch, n, 1] with `merged` fewer.

    `counts` says how many patches each token holds, and `keys` [batch, n, head width] how alike they are. The
    patch tokens fall alternately into two sets, and the best matches of the first join the second.
    """
    with torch.no_grad(), torch.autocast(tokens.device.type, enabled=False):
        directions = F.normalize(keys[:, prefix:].float(), dim=-1)
        likeness, partners = (directions[:, ::2] @ directions[:, 1::2].mT).max(-1)
        order = likeness.argsort(dim=-1, descending=True)
        moving, staying = order[:, :merged], order[:, merged:]
        partners = partners.gather(1, moving)
    # The count rides along as one more channel, so that one sum serves both.
    sums = torch.cat([tokens * counts, counts], -1)
    first, second = sums[:, prefix::2], sums[:, prefix + 1 :: 2]

    def rows(indices: Tensor) -> Tensor:
        return indices[..., None].expand(-1, -1, sums.shape[-1])

    second = second.scatter_add(1, rows(partners), first.gather(1, rows(moving)))
    sums = torch.cat([sums[:, :prefix], first.gather(1, rows(staying)), second], 1)
    return sums[..., :-1] / sums[..., -1:], sums[..., -1:]
