"""A model that takes plain pixels, for exports that should need no arithmetic around them."""

import torch
from torch import Tensor, nn

from vitlab.models.classifier import Classifier
from vitlab.models.model_spec import Preprocessing
from vitlab.models.probabilities import log_probabilities


def normalised(pixels: Tensor, steps: Preprocessing) -> Tensor:
    """Map pixels [batch, height, width, channels], from 0 to 255, to [batch, channels, height, width]."""
    values = pixels.float() / 255
    values = (values - values.new_tensor(steps.mean)) / values.new_tensor(steps.std)
    return values.permute(0, 3, 1, 2).contiguous()


def plain_pixels(images: Tensor, steps: Preprocessing) -> Tensor:
    """Undo `normalised`, as uint8."""
    values = images.permute(0, 2, 3, 1) * images.new_tensor(steps.std) + images.new_tensor(steps.mean)
    return (255 * values).round().clamp(0, 255).to(torch.uint8)


class PixelNetwork(nn.Module):
    """Maps uint8 pixels to logits and probabilities, or without a head to features."""

    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self.network, self.spec = classifier.network, classifier.spec

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        outputs = self.network(normalised(pixels, self.spec.preprocessing))
        if not self.spec.num_classes:
            return (outputs,)
        return outputs, log_probabilities(outputs, self.spec.temperature).exp()
