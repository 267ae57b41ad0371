"""What a diagnosis looks at, and what it finds in one model."""

from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from vitlab.calibration.class_relevance import ClassRelevance
from vitlab.calibration.settings import DiagnosisSettings, DimensionSettings
from vitlab.data.imageset import ImageSet
from vitlab.models.classifier import Classifier

ALONE = "model"  # the role of a model that is compared with none
Rows = dict[str, Tensor]  # each with one row an image


@dataclass(frozen=True)
class Plan:
    """The models, images and layers of a diagnosis. Labels are positions in the models' logits."""

    settings: DiagnosisSettings
    dim: DimensionSettings
    seed: int
    models: dict[str, Classifier]  # by role: before and after, or ALONE
    layers: tuple[int, ...]  # ascending, up to the last
    train: ImageSet  # the sample that relevance and masks come from
    split: str
    whole: ImageSet  # all of that split
    sample: ImageSet  # of `whole`, shuffled so that its first n images are a fair sample too
    stored: dict[str, Tensor] | None  # by role: the calibration's own predictions for `whole`

    @property
    def title(self) -> str:
        return [*self.models.values()][-1].spec.title

    @property
    def swept(self) -> str:
        """Return the role of the model that the oracle sweeps run on."""
        return self.settings.sweep if len(self.models) > 1 else ALONE

    @property
    def mask_layer(self) -> int:
        return self.dim.layer_within(self.layers[-1])

    def in_words(self, count: int) -> str:
        """Describe `count` images of the split, as in `200 of 600 test images`."""
        whole = self.whole.in_words(self.split)
        return f"{count:,} of {whole}" if count < len(self.whole) else whole


class Findings(NamedTuple):
    classes: ClassRelevance
    examples: Rows  # input, prediction, and the two kinds of similarity map
    members: Rows  # label and relevance, for a few training images of a few classes
    # prediction; on shapes, the maps; of the swept model, by_layer and by_share, whose last set of masks
    # is that of calibration.dim. Empty where none of these is needed.
    sample: Rows
