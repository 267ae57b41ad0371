"""Settling a model's preprocessing: the user's values, then the file's, then the model's own."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from vitlab.errors import VitlabError
from vitlab.models.classifier import Classifier


class Caution(str):
    """A note that the Python API logs as a warning."""


class UnknownNormalisation(Caution):
    """The note of a model whose mean and deviation are only placeholders."""


def with_preprocessing(
    classifier: Classifier,
    overrides: Mapping[str, Any] | None,
    *,
    unknown_because: str | None = None,
    require_normalisation: bool = False,
) -> Classifier:
    """Return the model with the `mean`, `std` and `crop_pct` in `overrides`. None keeps a setting.

    `unknown_because` says why the model's own mean and deviation are only placeholders. Unless both are
    overridden, that is an error under `require_normalisation`, and otherwise a note.
    """
    given = {name: value for name, value in (overrides or {}).items() if value is not None}
    classifier = replace(classifier, spec=classifier.spec.changed(**given))
    if unknown_because is None or {"mean", "std"} <= given.keys():
        return classifier
    if require_normalisation:
        raise VitlabError(
            f"the mean and deviation of its training images are unknown, as {unknown_because}; give "
            "backbone.mean and backbone.std. ImageNet's are backbone.mean=[0.485,0.456,0.406] "
            "backbone.std=[0.229,0.224,0.225]; many ViTs have backbone.mean=0.5 backbone.std=0.5"
        )
    return classifier.noting(
        UnknownNormalisation(
            f"The mean and deviation of its training images are unknown, as {unknown_because}."
        )
    )
