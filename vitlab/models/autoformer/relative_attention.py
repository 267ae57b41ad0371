"""Attention with AutoFormer's relative positions, in one fused call.

A relative position is a vertical term plus a horizontal one, so it depends on a key only through the
key's row and column. Keys and values get those as extra one-hot channels, and each query gets its
products with the matching table rows. The extra output channels are then the attention's mass on each
row and column, which is all that the value tables need. No tokens × tokens × 64 tensor is built.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vitlab.spaces.autoformer.architecture import HEAD_WIDTH, MAX_RELATIVE_DISTANCE, RELATIVE_TABLE_ROWS

CHANNEL_MULTIPLE = 8  # fused kernels need it on GPUs, and are faster with it on CPUs


class RelativeTables(nn.Module):
    """The vertical and the horizontal table of one block's keys, or of its values."""

    def __init__(self) -> None:
        super().__init__()
        self.embeddings_table_v = nn.Parameter(torch.empty(RELATIVE_TABLE_ROWS, HEAD_WIDTH))
        self.embeddings_table_h = nn.Parameter(torch.empty(RELATIVE_TABLE_ROWS, HEAD_WIDTH))

    def forward(self) -> Tensor:
        """Return both tables as [60, 64], the vertical one first."""
        return torch.cat([self.embeddings_table_v, self.embeddings_table_h])


class GridAttention(nn.Module):
    """Attention over a class token and a `grid` × `grid` patch grid. It has no parameters.

    A line is a row or a column of the grid; the class token has a row and a column of its own.
    """

    lines: Tensor  # [tokens, lines]: 1 where the token lies on the line
    table_rows: Tensor  # [tokens, lines]: the table row that the token, as a query, uses for the line

    def __init__(self, grid: int) -> None:
        super().__init__()
        patches, line = torch.arange(grid * grid), torch.arange(grid + 1)
        lines, table_rows = [], []
        for axis, position in enumerate((patches // grid, patches % grid)):
            own = F.pad(position + 1, (1, 0))[:, None]
            offset = (line - own).clamp(-MAX_RELATIVE_DISTANCE, MAX_RELATIVE_DISTANCE)
            row = torch.where((own == 0) | (line == 0), 0, offset + MAX_RELATIVE_DISTANCE + 1)
            lines.append(own == line)
            table_rows.append(row + axis * RELATIVE_TABLE_ROWS)
        padding = (0, -2 * len(line) % CHANNEL_MULTIPLE)
        self.register_buffer("lines", F.pad(torch.cat(lines, 1).float(), padding), persistent=False)
        self.register_buffer("table_rows", F.pad(torch.cat(table_rows, 1), padding), persistent=False)

    def forward(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        key_tables: Tensor,
        value_tables: Tensor,
        mask: Tensor | None = None,
    ) -> Tensor:
        """Return attention with relative positions.

        q, k, v and the result are [batch, tokens, heads, 64]; the tables are [60, 64].

        `mask` is added to the scaled logits.
        """
        if q.is_cpu and q.dtype == torch.bfloat16 and mask is None:
            return self._by_plain_products(q, k, v, key_tables, value_tables)
        extra = (*q.shape[:3], -1)
        lines, table_rows = (
            self.lines.to(q.dtype)[:, None].expand(extra),
            self.table_rows[:, None].expand(extra),
        )
        per_row = q.contiguous() @ key_tables.T  # one large product; a strided q makes many small ones
        mixed = F.scaled_dot_product_attention(
            torch.cat([q, per_row.gather(-1, table_rows)], -1).transpose(1, 2),
            torch.cat([k, lines], -1).transpose(1, 2),
            torch.cat([v, lines], -1).transpose(1, 2),
            attn_mask=mask,
            scale=HEAD_WIDTH**-0.5,
        ).transpose(1, 2)
        values, mass = mixed.split([HEAD_WIDTH, lines.shape[-1]], -1)
        return values + torch.zeros_like(per_row).scatter_add(-1, table_rows, mass) @ value_tables

    def _by_plain_products(
        self, q: Tensor, k: Tensor, v: Tensor, key_tables: Tensor, value_tables: Tensor
    ) -> Tensor:
        """On a CPU in bfloat16, these take less than half the time of torch's fused attention.

        Each query meets its own table rows in one product over all images and heads, with no gather.
        """
        batch, heads = len(q), q.shape[2]
        q, k, v = (third.transpose(1, 2).flatten(0, 1) for third in (q, k, v))
        # Looked up in float32, because the gradient of a row is a long sum.
        for_keys, for_values = (
            F.embedding(self.table_rows, own.float()).to(q.dtype) for own in (key_tables, value_tables)
        )
        q, lines = q * HEAD_WIDTH**-0.5, self.lines.to(q.dtype).expand(len(q), -1, -1)
        per_line = (q.transpose(0, 1) @ for_keys.mT).transpose(0, 1)
        weights = (torch.cat([q, per_line], -1) @ torch.cat([k, lines], -1).mT).softmax(-1)
        values, mass = (weights @ torch.cat([v, lines], -1)).split([HEAD_WIDTH, lines.shape[-1]], -1)
        mixed = values + (mass.transpose(0, 1) @ for_values).transpose(0, 1)
        return mixed.unflatten(0, (batch, heads)).transpose(1, 2)
