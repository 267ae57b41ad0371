"""Training an AutoFormer supernet with weight entanglement: one random subnet a step."""

from random import Random

import torch.nn.functional as F
from torch import Tensor

from vitlab.data.streams import stream
from vitlab.models.autoformer import AutoFormer
from vitlab.spaces.autoformer.architecture import AutoFormerArch, uniform_arch
from vitlab.spaces.autoformer.space import AutoFormerSpace
from vitlab.training.classifier import ClassifierModule
from vitlab.training.recipe import Recipe


def largest_member(space: AutoFormerSpace) -> AutoFormerArch:
    """It may be smaller than the supernet, whose outermost channels then never train."""
    genes = space.embed_dim[-1], space.depth[-1], space.num_heads[-1], space.mlp_ratio[-1]
    return uniform_arch(*genes, space.geometry, space.family)


class SupernetModule(ClassifierModule):
    """Validation judges the space's largest member. DDP must be told that blocks lie idle."""

    def __init__(
        self, network: AutoFormer, recipe: Recipe, steps: int, space: AutoFormerSpace, seed: int = 0
    ) -> None:
        super().__init__(network, recipe, steps)
        self.space, self.seed = space, seed

    def subnet(self, step: int) -> AutoFormerArch:
        """The same in every process, in each pass of the step, and after resuming."""
        return self.space.draw(Random(int(stream(self.seed, "subnet", step).integers(2**63))))

    def loss(self, images: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy(self.network(images, self.subnet(self.global_step)), targets)

    def forward(self, images: Tensor) -> Tensor:
        return self.network(images, largest_member(self.space))
