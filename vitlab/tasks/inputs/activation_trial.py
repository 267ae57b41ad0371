"""Settle the activation in a checkpoint's head from training images, where a task has them."""

from dataclasses import asdict

import torch

from vitlab.calibration.diagnostics_samples import spread_order
from vitlab.config.schema import Config
from vitlab.config.tasks import reads
from vitlab.data.class_matching import match_classes
from vitlab.data.evaluation import eval_loader
from vitlab.data.splits import SplitReader, open_split
from vitlab.errors import VitlabError
from vitlab.models.classifier import Classifier
from vitlab.models.head_activation import ask_for_activation, settled_by_labels

TRIAL_IMAGES = 512


def try_activations(config: Config, model: Classifier) -> Classifier:
    """Return the model with the activation that its training images show. No held-out image has a say."""
    if config.task.name == "inspect":  # no count depends on it
        return model
    trains = reads(config.task.name, "recipe")
    if config.dataset.name == "gaussian" or not (trains or config.task.name in ("evaluate", "diagnose")):
        raise ask_for_activation()
    # Plain class folders are all judged, unless the task trains on them.
    stored = SplitReader(config.dataset, config.seed).store.splits
    if "train" not in stored or not (trains or len(stored) > 1):
        raise ask_for_activation(
            ", nor has the data set training images, beside those to judge, that show it"
        )
    images = open_split(config.dataset, "train", config.seed)
    try:
        images = match_classes(images, model.spec).images
    except VitlabError:
        return model  # training replaces this head, and any other task refuses the classes itself
    images = images.subset(spread_order(images.labels, 0)[:TRIAL_IMAGES])
    loader = eval_loader(images, **asdict(model.spec.preprocessing), batch_size=32)
    return settled_by_labels(model, (batch for batch, _, _ in loader), torch.tensor(images.labels))
