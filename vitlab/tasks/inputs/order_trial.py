"""Try an assumed order of classes on a few images, before a task relies on it."""

from dataclasses import asdict

import numpy as np
import torch

from vitlab.calibration.diagnostics_samples import spread_order
from vitlab.data.class_matching import Matched
from vitlab.data.evaluation import eval_loader
from vitlab.data.order_check import check_class_order
from vitlab.models.classifier import Classifier
from vitlab.training.evaluation import predicted

TRIAL_IMAGES = 256


@torch.no_grad()
def try_class_order(model: Classifier, matched: Matched) -> None:
    if not (matched.is_assumed and model.spec.trained):
        return
    labels = matched.images.labels
    tried = set(sorted(set(labels))[: TRIAL_IMAGES // 4])  # a class needs several images to show its logit
    images = matched.images.subset(
        [at for at in spread_order(labels, 0) if labels[at] in tried][:TRIAL_IMAGES]
    )
    loader = eval_loader(images, **asdict(model.spec.preprocessing), batch_size=32)
    predictions = torch.cat([predicted(model.network(batch)) for batch, _, _ in loader])
    check_class_order(np.array(images.labels), predictions.numpy(), images.classes, model.spec.title)
