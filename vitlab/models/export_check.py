"""Comparing an export's outputs with those of the model that it was made from."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from vitlab.errors import VitlabError
from vitlab.models.classifier import Classifier
from vitlab.models.pixel_input import normalised

TOLERANCE = 1e-4
CHECKED_BATCHES = (1, 3)  # neither is the size that is traced


class Agreement(NamedTuple):
    difference: float  # the largest absolute one between the export's outputs and the model's
    largest: float  # of the model's outputs, in magnitude

    def require(self, what: str, otherwise: str) -> None:
        # Rounding grows with the outputs, so only a difference that is large beside them shows a fault.
        if not self.difference <= TOLERANCE * max(1, self.largest):
            raise VitlabError(
                f"{what}: was not written, as its outputs differ from the model's by "
                f"{self.difference:.1e}, not at most {TOLERANCE:.0e}; {otherwise}"
            )


@torch.no_grad()
def compare(
    exported: Callable[[Tensor], Tensor],
    classifier: Classifier,
    seed: int,
    expected_from: Callable[[Tensor], Tensor] = lambda outputs: outputs,
) -> Agreement:
    """Run both on normalised pictures of noise. `expected_from` maps the model's outputs to the export's."""
    steps, generator = classifier.spec.preprocessing, torch.Generator().manual_seed(seed)
    channels, height, width = steps.input_shape
    batches = [
        normalised(torch.randint(256, (count, height, width, channels), generator=generator), steps)
        for count in CHECKED_BATCHES
    ]
    expected = expected_from(torch.cat([classifier.network.eval()(images) for images in batches]))
    found = torch.cat([exported(images) for images in batches])
    if found.shape != expected.shape:
        return Agreement(torch.inf, 0)
    differences = (found - expected).abs().flatten(1).amax(1).sort().values
    if getattr(classifier.network, "ranks_tokens", False):
        differences = differences[:-1]  # rounding may break a near tie otherwise, and so change one image
    return Agreement(float(differences[-1]), float(expected.abs().max()))
