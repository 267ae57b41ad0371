"""AutoFormer (Chen et al., 2021). Every network is also the supernet of its own slices.

Parameters have the official names and layout, so published state dicts load as they are.
ViT-Bench's network is the same but for plain attention and a smaller ε.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vitlab.models.autoformer.relative_attention import GridAttention, RelativeTables
from vitlab.models.family import Supernet
from vitlab.models.features import Tap, no_tap, tap_qkv
from vitlab.models.layout import AttentionOffset, Layout
from vitlab.models.products import Linear
from vitlab.models.seeding import seed_weights
from vitlab.models.sublayers import Path, Sublayer, by_block, staged_path
from vitlab.spaces.autoformer.architecture import HEAD_WIDTH, AutoFormerArch, is_slice
from vitlab.spaces.limits import check_buildable
from vitlab.spaces.shapes import BlockShape, block_shapes


def sublayer_path(arch: AutoFormerArch) -> Path:
    """Return the network's structure. Training, scoring, timing and calibration all follow it."""
    return staged_path(block_shapes(arch), [arch.depth], arch.geometry.num_classes)


def _bias(layer: nn.Linear, outputs: int) -> Tensor | None:
    return None if layer.bias is None else layer.bias[:outputs]


def _linear(layer: nn.Linear, x: Tensor, outputs: int, linear: Linear = F.linear) -> Tensor:
    return linear(x, layer.weight[:outputs, : x.shape[-1]], _bias(layer, outputs))


def _layer_norm(family: str, width: int) -> nn.LayerNorm:
    return nn.LayerNorm(width, eps=1e-5 if family == AutoFormerArch.family else 1e-6)


def _norm(layer: nn.LayerNorm, x: Tensor) -> Tensor:
    width = x.shape[-1]
    return F.layer_norm(x, (width,), layer.weight[:width], layer.bias[:width], layer.eps)


class Attention(nn.Module):
    def __init__(self, shape: BlockShape) -> None:
        super().__init__()
        self.qkv = nn.Linear(shape.width, 3 * shape.attention)
        self.proj = nn.Linear(shape.attention, shape.width)
        self.linear: Linear = F.linear
        self.is_relative = shape.family == AutoFormerArch.family
        if self.is_relative:
            self.rel_pos_embed_k = RelativeTables()
            self.rel_pos_embed_v = RelativeTables()

    def forward(
        self, x: Tensor, heads: int, grid: GridAttention, tap: Tap, offset: AttentionOffset | None
    ) -> Tensor:
        width = x.shape[-1]
        channels = 3 * (HEAD_WIDTH * heads if self.is_relative else width)
        # The weight's rows alternate Q, K, V, while the bias is in plain order. Published weights rely on it.
        weight = self.qkv.weight[:channels, :width].unflatten(0, (-1, 3)).transpose(0, 1).flatten(0, 1)
        thirds = tap_qkv(tap, self.linear(x, weight, _bias(self.qkv, channels)))
        q, k, v = (third.unflatten(-1, (heads, -1)) for third in thirds)
        if offset is not None and offset.values is not None:
            v = v + F.linear(offset.values, weight[-channels // 3 :]).view_as(v)
        mask = None if offset is None else offset.mask(v.dtype)
        if self.is_relative:
            mixed = grid(q, k, v, self.rel_pos_embed_k(), self.rel_pos_embed_v(), mask)
        else:
            q, k, v = (third.transpose(1, 2) for third in (q, k, v))
            mixed = F.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2)
        tap("v_attn", attended := mixed.flatten(2))
        return _linear(self.proj, attended, width, self.linear)


class Block(nn.Module):
    """A transformer block.

    Both sublayers map [batch, tokens, width] to the same shape, at any width up to the block's own.
    """

    def __init__(self, shape: BlockShape) -> None:
        super().__init__()
        self.attn_layer_norm = _layer_norm(shape.family, shape.width)
        self.attn = Attention(shape)
        self.ffn_layer_norm = _layer_norm(shape.family, shape.width)
        self.fc1 = nn.Linear(shape.width, shape.hidden)
        self.fc2 = nn.Linear(shape.hidden, shape.width)
        self.drop_path: nn.Module = nn.Identity()
        self.linear: Linear = F.linear

    def forward(
        self,
        x: Tensor,
        sublayers: Sequence[Sublayer],
        grid: GridAttention,
        tap: Tap,
        offset: AttentionOffset | None,
    ) -> Tensor:
        for sublayer in sublayers:
            if sublayer.kind == "attention":
                x = self._attention(x, sublayer.size, grid, tap, offset)
            else:
                x = self._mlp(x, sublayer.size, tap)
        return x

    def _attention(
        self, x: Tensor, heads: int, grid: GridAttention, tap: Tap, offset: AttentionOffset | None
    ) -> Tensor:
        tap("ln_ep_in", x)
        tap("ln_ep_out", normed := _norm(self.attn_layer_norm, x))
        tap("mhsa_out", update := self.attn(normed, heads, grid, tap, offset))
        tap("sc_msa_out", x := x + self.drop_path(update))
        return x

    def _mlp(self, x: Tensor, hidden: int, tap: Tap) -> Tensor:
        tap("ln_2_sc_out", normed := _norm(self.ffn_layer_norm, x))
        tap("m1", expanded := _linear(self.fc1, normed, hidden, self.linear))
        tap("gelu_out", activated := F.gelu(expanded))
        tap("m2", update := _linear(self.fc2, activated, x.shape[-1], self.linear))
        tap("sc_mlp_out", x := x + self.drop_path(update))
        return x


class AutoFormer(Supernet):
    """The network `arch`, with weights drawn from `seed`. `forward` also runs any slice of it.

    With `seed=None` the weights are left for the caller to fill.
    """

    def __init__(self, arch: AutoFormerArch, *, seed: int | None = 0) -> None:
        super().__init__()
        check_buildable(arch)
        self.arch, self.path = arch, sublayer_path(arch)
        width, patch, (grid,) = arch.embed_dim, arch.geometry.patch_size, arch.grids
        with torch.device("meta"):  # PyTorch's own initialisation would only be overwritten
            self.patch_embed_super = nn.ModuleDict({"proj": nn.Conv2d(3, width, patch, stride=patch)})
            self.cls_token = nn.Parameter(torch.empty(1, 1, width))
            self.pos_embed = nn.Parameter(torch.empty(1, grid**2 + 1, width))
            self.blocks = nn.ModuleList(Block(shape) for shape in block_shapes(arch))
            self.norm = _layer_norm(arch.family, width)
            self.head = nn.Linear(width, arch.geometry.num_classes)
        # `to_empty` does the same, but imports SymPy on the way, which takes longer than drawing the weights.
        empty = {name: torch.empty(meta.shape, device="cpu") for name, meta in self.state_dict().items()}
        self.load_state_dict(empty, assign=True)
        if seed is not None:
            seed_weights(self, seed, normal_linears=True)
        self.grid = GridAttention(grid)

    def forward(self, images: Tensor, arch: AutoFormerArch | None = None) -> Tensor:
        """Return the logits [batch, classes] of the whole network, or of its slice `arch`."""
        return self.run(self.path if arch is None else sublayer_path(self.checked(arch)), images)

    def group_matcher(self, coarse: bool = False) -> dict[str, str]:
        """Name the layers for timm's layer-wise decay. What it leaves out goes with the head."""
        return {"stem": r"^cls_token|pos_embed|patch_embed", "blocks": r"^blocks\.(\d+)"}

    def run(
        self,
        sublayers: Sequence[Sublayer],
        x: Tensor,
        tap: Tap = no_tap,
        offset: AttentionOffset | None = None,
    ) -> Tensor:
        """Return the output of `sublayers`, which are from the path of this network or of a slice."""
        for group in by_block(sublayers):
            first = group[0]
            if first.is_in_block:
                x = self.blocks[first.block](x, group, self.grid, tap, offset)
            elif first.kind == "stem":
                x = self._embed(x, first.width, tap)
            elif first.kind == "norm":
                tap("e", x)
                tap("ln_e_out", x := _norm(self.norm, x))
            else:  # the head reads the mean patch, not the class token
                x = _linear(self.head, x[:, 1:].mean(1), first.width)
        return x

    def _embed(self, images: Tensor, width: int, tap: Tap) -> Tensor:
        """Return the tokens [batch, tokens, width] of images [batch, 3, size, size]."""
        proj = self.patch_embed_super["proj"]
        assert isinstance(proj, nn.Conv2d) and proj.bias is not None
        patches = F.conv2d(images, proj.weight[:width], proj.bias[:width], proj.stride).flatten(2).mT
        tap("ep", patches)
        cls_token = self.cls_token[..., :width].expand(patches.shape[0], -1, -1)
        return torch.cat([cls_token, patches], 1) + self.pos_embed[..., :width]

    def holds(self, arch: AutoFormerArch) -> bool:
        return is_slice(arch, self.arch)

    def unfilled(self, arch: AutoFormerArch) -> "AutoFormer":
        return AutoFormer(arch, seed=None)

    def layout(self) -> Layout:
        return AutoFormerLayout(self)


class AutoFormerLayout(Layout):
    def __init__(self, network: AutoFormer) -> None:
        self.network = network
        self._stem, *self._blocks, self._norm, _ = by_block(network.path)
        self.depth, self.width = network.arch.depth, network.arch.embed_dim
        self.patch_size = network.arch.geometry.patch_size
        self.prefix_tokens, self.reads = 1, (slice(1, None),)

    def embed(self, images: Tensor) -> Tensor:
        return self.network.run(self._stem, images)

    def block(self, layer: int, tokens: Tensor, offset: AttentionOffset | None = None) -> Tensor:
        return self.network.run(self._blocks[layer - 1], tokens, offset=offset)

    def decision(self, tokens: Tensor) -> Tensor:
        return self.read(self.network.run(self._norm, tokens))

    def head(self, decision: Tensor) -> Tensor:
        return self.network.head(decision)
