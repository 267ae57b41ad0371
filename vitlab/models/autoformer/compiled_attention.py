"""Relative attention for scoring on a CPU, by a C++ kernel.

Torch's fused attention calls the BLAS on small blocks, which is slow, and needs copies to take the tables.
Without a compiler, `GridAttention` gives the same numbers but for rounding.
"""

from pathlib import Path

import torch
from torch import Tensor

from vitlab.models.autoformer.relative_attention import GridAttention
from vitlab.models.kernels.library import Library, compiled, is_readable
from vitlab.spaces.autoformer.architecture import HEAD_WIDTH, RELATIVE_TABLE_ROWS

SOURCE = Path(__file__).with_name("grid_attention.cpp")
SMALLEST_GRID = 10  # below it, attention is too cheap to repay the compiling
_TABLE_SIZE = 2 * RELATIVE_TABLE_ROWS


class CompiledGridAttention(GridAttention):
    """`GridAttention` without gradients. It computes in float32, whatever its inputs are."""

    def __init__(self, grid: int, library: Library) -> None:
        super().__init__(grid)
        self.side, self.library = grid, library
        self._rows = self.table_rows[:, : 2 * (grid + 1)].contiguous()

    def forward(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        key_tables: Tensor,
        value_tables: Tensor,
        mask: Tensor | None = None,
    ) -> Tensor:
        given = q, k, v, key_tables, value_tables
        if mask is not None or not self._suits(*given):
            return super().forward(*given, mask)
        batch, tokens, heads, _ = q.shape
        thirds, step = [q, k.to(q.dtype), v.to(q.dtype)], 3 * heads * HEAD_WIDTH
        # The thirds of one projection are read where they lie.
        if any(third.stride() != (tokens * step, step, HEAD_WIDTH, 1) for third in thirds):
            thirds, step = [third.contiguous() for third in thirds], heads * HEAD_WIDTH
        tables = [table.float().contiguous() for table in (key_tables, value_tables)]
        scratch = tables[0].new_zeros(self.library("attention_scratch", self.side, _TABLE_SIZE))
        mixed, sizes = tables[0].new_empty(q.shape), (_TABLE_SIZE, batch, self.side, heads)
        is_bfloat16 = q.dtype == torch.bfloat16
        self.library(
            "grid_attention", *thirds, is_bfloat16, step, *tables, self._rows, *sizes, scratch, mixed
        )
        return mixed

    def _suits(self, *given: Tensor) -> bool:
        """The kernel checks no bounds, so it gets only the shapes that it was written for."""
        wanted = len(given[0]), len(self._rows), given[0].shape[2], HEAD_WIDTH
        has_shapes = [own.shape for own in given] == [wanted] * 3 + [(_TABLE_SIZE, HEAD_WIDTH)] * 2
        return has_shapes and all(map(is_readable, given))


def fastest_grid_attention(grid: int, device: torch.device) -> GridAttention:
    """Return the fastest attention for passes without gradients on `device`."""
    is_worthwhile = device.type == "cpu" and grid >= SMALLEST_GRID
    library = compiled(SOURCE) if is_worthwhile else None
    return GridAttention(grid) if library is None else CompiledGridAttention(grid, library)
