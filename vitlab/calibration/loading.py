"""Reading any checkpoint, a calibrated model's too."""

from collections.abc import Mapping
from functools import partial

from torch import Tensor

from vitlab.models import checkpoints
from vitlab.models.classifier import Classifier
from vitlab.models.model_spec import Feedback


def _wrap(plain: Classifier, spec: Feedback, weights: Mapping[str, Tensor]) -> Classifier:
    from vitlab.calibration.stream import with_feedback  # timm takes seconds to import

    layers = ", ".join(map(str, spec.layers))
    return with_feedback(plain, spec, weights).noting(
        f"It runs two passes, with feedback to layers {layers}."
    )


load_checkpoint = partial(checkpoints.load_checkpoint, wrap=_wrap)
