"""Training a supernet with weight entanglement: one random subnet a step."""

from random import Random

from torch import Tensor

from vitlab.data.streams import stream
from vitlab.models.family import Supernet
from vitlab.spaces.architecture import Architecture
from vitlab.spaces.space import SharesWeights
from vitlab.training.classifier import ClassifierModule
from vitlab.training.losses import label_loss
from vitlab.training.recipe import Recipe


class SupernetModule(ClassifierModule):
    """Trains a supernet.

    Validation measures the space's largest member. DDP must be told that blocks lie idle.
    """

    def __init__(
        self, network: Supernet, recipe: Recipe, steps: int, space: SharesWeights, seed: int = 0
    ) -> None:
        super().__init__(network, recipe, steps)
        self.space, self.seed = space, seed

    def subnet(self, step: int) -> Architecture:
        """Return the step's subnet: the same in every process, in each of its passes, and after resuming."""
        return self.space.draw(Random(int(stream(self.seed, "subnet", step).integers(2**63))))

    def loss(self, images: Tensor, targets: Tensor) -> Tensor:
        return label_loss(self.network(images, self.subnet(self.global_step)), targets)

    def forward(self, images: Tensor) -> Tensor:
        return self.network(images, self.space.largest_member)
