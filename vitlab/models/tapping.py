"""All the features of one whole AutoFormer or PiT."""

from torch import Tensor, nn

from vitlab.models.autoformer import AutoFormer
from vitlab.models.features import Tap
from vitlab.spaces.shapes import block_shapes


def tap_features(network: nn.Module, images: Tensor, tap: Tap) -> None:
    """Runs the network up to its head."""
    if not isinstance(network, AutoFormer):
        from vitlab.models.pit import tap_pit  # it imports timm, which takes seconds

        tap_pit(network, images, tap)
        return
    x = network.embed(images, network.arch.embed_dim, tap)
    for index, shape in enumerate(block_shapes(network.arch)):
        block = network.block(index)
        x = block.mlp(block.attention(x, shape.heads, network.grid, tap), shape.hidden, tap)
    network.final_norm(x, tap)
