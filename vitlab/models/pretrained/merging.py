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
    batch, total, width = tokens.shape
    left = total - merged
    with torch.no_grad(), torch.autocast(tokens.device.type, enabled=False):
        directions = F.normalize(keys[:, prefix:].float(), dim=-1)
        likeness, partners = (directions[:, ::2] @ directions[:, 1::2].mT).max(-1)
        moving, staying = likeness.argsort(dim=-1, descending=True).tensor_split([merged], 1)
        # The tokens in their new order, and then those that move into the places `targets`.
        own = torch.arange(total, device=tokens.device).expand(batch, -1)
        order = torch.cat(
            [own[:, :prefix], prefix + 2 * staying, own[:, prefix + 1 :: 2], prefix + 2 * moving], 1
        )
        targets = (prefix + staying.shape[1] + partners.gather(1, moving))[..., None]
        counts = counts.gather(1, order[..., None])
        joined = counts[:, :left].scatter_add(1, targets, counts[:, left:])
        shares = counts / torch.cat([joined, joined.gather(1, targets)], 1)
        rows = order + total * torch.arange(batch, device=tokens.device)[:, None]
    # Whole rows are copied several times as fast as `gather` copies their numbers.
    ordered = tokens.flatten(0, 1).index_select(0, rows.flatten()).view_as(tokens)
    kept, leaving = (ordered * shares).split([left, merged], 1)
    return kept.scatter_add(1, targets.expand(-1, -1, width), leaving), joined
