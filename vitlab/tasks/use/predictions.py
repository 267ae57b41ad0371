"""From a model's logits to named classes, for the classify task and for Python."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn

import torch
from PIL import Image
from torch import Tensor, nn

from vitlab.data.class_matching import IMAGENET_CLASSES
from vitlab.data.decoding import read_image
from vitlab.data.image_transform import ImageTransform
from vitlab.data.imagenet import imagenet_classes, imagenet_words
from vitlab.errors import VitlabError
from vitlab.models.classifier import Classifier
from vitlab.models.model_spec import ModelSpec
from vitlab.models.preprocessing_choice import UnknownNormalisation
from vitlab.models.probabilities import log_probabilities
from vitlab.reports.classification import ClassNames
from vitlab.storage.locations import user_path

Picture = Image.Image | str | PathLike[str]


def class_names(spec: ModelSpec) -> ClassNames:
    """Return the model's own names. Without any, 1,000 classes are ImageNet's, and others are numbered."""
    if spec.class_count == IMAGENET_CLASSES and spec.classes in (None, imagenet_classes()):
        return ClassNames(imagenet_classes(), tuple(imagenet_words().values()))
    return ClassNames(spec.classes or tuple(map(str, range(spec.class_count))))


def likeliest(logits: Tensor, temperature: float, top: int) -> tuple[list[list[int]], list[list[float]]]:
    """Return each image's `top` classes and their probabilities. As in argmax, the first wins a tie."""
    ordered = log_probabilities(logits.double(), temperature).sort(dim=1, descending=True, stable=True)
    return ordered.indices[:, :top].tolist(), ordered.values[:, :top].exp().tolist()


@dataclass(frozen=True)
class Prediction:
    label: str
    confidence: float
    probabilities: dict[str, float] = field(repr=False)  # of the likeliest classes, the label's first
    description: str | None = None  # in English, where the label is a WordNet id


@dataclass(frozen=True, eq=False)
class Classify:
    """The `classify` of a loaded network."""

    network: nn.Module = field(repr=False)
    spec: ModelSpec = field(repr=False)
    transform: Callable[[Image.Image], Tensor] = field(repr=False)

    def __call__(
        self, images: Picture | Iterable[Picture], *, top: int = 5, batch_size: int = 64
    ) -> Prediction | list[Prediction]:
        """Return the prediction for a PIL image or a file, or a list of them for several."""
        if not self.spec.num_classes:
            raise VitlabError(
                f"{self.spec.title}: has no head, so it predicts no classes; call it for features"
            )
        if min(top, batch_size) < 1:
            raise VitlabError(f"top={top}, batch_size={batch_size}: each must be at least 1")
        if isinstance(images, Image.Image | str | PathLike):
            return self._predictions([self._input(images)], top)[0]
        inputs, predictions = map(self._input, images), []
        while batch := list(islice(inputs, batch_size)):
            predictions += self._predictions(batch, top)
        return predictions

    def _input(self, image: Picture) -> Tensor:
        if isinstance(image, str | PathLike):
            image = read_image(user_path(Path(image)), self.spec.bit_depth or 16)
        elif not isinstance(image, Image.Image):
            raise VitlabError(f"classify takes PIL images and paths, not {type(image).__name__}")
        return self.transform(image)

    @torch.no_grad()
    def _predictions(self, inputs: Sequence[Tensor], top: int) -> list[Prediction]:
        modes = {module: module.training for module in self.network.modules()}
        try:
            images = torch.stack(list(inputs))
            logits = self.network.eval()(images.to(next(self.network.parameters(), images))).cpu()
        finally:
            for module, mode in modes.items():
                module.training = mode
        if not logits.isfinite().all():
            raise VitlabError(f"{self.spec.title}: its logits are not finite; use an earlier checkpoint")
        (labels, descriptions), predictions = class_names(self.spec), []
        for classes, shares in zip(*likeliest(logits, self.spec.temperature, top), strict=True):
            named: dict[str, float] = {}
            for index, share in zip(classes, shares, strict=True):
                named.setdefault(labels[index], share)  # ImageNet has two classes called crane
            description = descriptions[classes[0]] if descriptions else None
            predictions.append(Prediction(labels[classes[0]], shares[0], named, description))
        return predictions


def conveniences(classifier: Classifier) -> dict[str, Any]:
    """Return the attributes that `vitlab.load` gives a network. None of them adds to its state dict."""
    spec = classifier.spec
    transform: Callable[[Image.Image], Tensor] = ImageTransform(
        **asdict(spec.preprocessing), bit_depth=spec.bit_depth
    )
    for note in classifier.notes:
        if isinstance(note, UnknownNormalisation):
            transform = partial(_refuse_to_guess, note)
    classify = Classify(classifier.network, spec, transform)
    return {"classes": class_names(spec).labels, "transform": transform, "classify": classify}


def _refuse_to_guess(cause: str, image: Image.Image) -> NoReturn:
    raise VitlabError(f"{cause} Give them to vitlab.load as mean= and std=")
