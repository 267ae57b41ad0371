"""The activation in a head of several layers, which no state dict records: as stated, or from images."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, get_args

import torch
from scipy.stats import binom
from torch import Tensor

from vitlab.errors import VitlabError, unknown_name
from vitlab.models.classifier import Classifier, head_prefixes
from vitlab.models.heads import UNSETTLED, activation_layer
from vitlab.models.model_spec import Activation
from vitlab.models.preprocessing_choice import Caution

ACTIVATIONS: tuple[Activation, ...] = get_args(Activation)  # the most common first
_LEVEL = 0.05


def ask_for_activation(cause: str = "") -> VitlabError:
    return VitlabError(
        f"its head has several layers, and no state dict records the activation between them{cause}; "
        f"give backbone.head_activation, one of {', '.join(ACTIVATIONS)}"
    )


def _head(classifier: Classifier) -> Any:
    return classifier.network.get_submodule(head_prefixes(classifier)[0][:-1])


def with_activation(classifier: Classifier, name: Any) -> Classifier:
    """Return the model with this activation in place of the unsettled one. Its network is changed."""
    if name not in ACTIVATIONS:
        raise VitlabError(unknown_name("backbone.head_activation", name, ACTIVATIONS))
    layers = list(classifier.spec.head_layers)
    for at in [at for at, layer in enumerate(layers) if layer == UNSETTLED]:
        layers[at], _head(classifier)[at] = name, activation_layer(name).eval()
    return replace(classifier, spec=replace(classifier.spec, head_layers=tuple(layers)))


@torch.no_grad()
def settled_by_labels(classifier: Classifier, batches: Iterable[Tensor], labels: Tensor) -> Classifier:
    """Return the model with the activation that labels the images best, or ask where they leave a choice.

    An activation is ruled out if a sign test finds that it makes more mistakes than the best. Labels cannot
    tell ReLU from its smooth relatives, so the most common is taken if all that remain predict the same.
    """
    read: list[Tensor] = []
    with _head(classifier).register_forward_pre_hook(lambda _, inputs: read.append(inputs[0])):
        for images in batches:
            classifier.network(images)
    predictions = {}
    for name in ACTIVATIONS:
        logits = _head(with_activation(classifier, name))(torch.cat(read))
        predictions[name] = (logits[:, 0] > 0).long() if logits.shape[1] == 1 else logits.argmax(1)
    right = {name: predicted == labels for name, predicted in predictions.items()}
    best, count = max(right.values(), key=lambda own: int(own.sum())), len(labels)
    if binom.sf(int(best.sum()) - 1, count, int(labels.bincount().max()) / count) > _LEVEL / len(right):
        raise ask_for_activation(
            f", and with none does it label {count:,} training images better than chance"
        )
    first, *others = [
        name
        for name, own in right.items()
        if binom.cdf(int((own & ~best).sum()), int((own != best).sum()), 0.5) > _LEVEL
    ]
    if any(not torch.equal(predictions[name], predictions[first]) for name in others):
        raise ask_for_activation(
            f", and {', '.join([first, *others])} fit {count:,} training images about equally"
        )
    note = f"Its head's activation is taken to be {first}, which labels {count:,} training images best."
    if others:
        note += f" With {', '.join(others)} their labels are the same; backbone.head_activation states it."
    return with_activation(classifier, first).noting(Caution(note))
