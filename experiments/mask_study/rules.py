"""What a trial adds to the cross-entropy: the paper's masks, and rules that each have one of their traits."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from experiments.mask_study.last_blocks import Cached, Penalty, vectors
from vitlab.calibration.masks import kept_dimensions, shuffled
from vitlab.training.losses import logit_loss

ALIKE = 5  # a class and its nearest neighbours


def equiangular(means: Tensor) -> Tensor:
    """Return the unit vectors [classes, width] nearest to the centred `means` and all equally far apart."""
    left, _, right = torch.linalg.svd((means - means.mean(0)).double(), full_matrices=False)
    return F.normalize(left[:, :-1] @ right[:-1]).float()  # centring has emptied the last direction


class Rules:
    """The penalties that a frozen `teacher` gives on the training `images`."""

    def __init__(self, teacher: Any, images: Cached) -> None:
        self.head, self.labels, self.z = teacher.head, images.labels, vectors(teacher, images)
        members = F.one_hot(self.labels).T.float()
        right = members * (self.head(self.z).argmax(1) == self.labels)
        self.means, self.counts = members @ self.z / members.sum(1, keepdim=True), right.sum(1)
        self.relevance = right @ self.z * self.head.weight.detach()

    def alike(self) -> Tensor:
        """Return, for each class, those with the nearest means: [classes, ALIKE]."""
        directions = F.normalize(self.means - self.means.mean(0))
        return (directions @ directions.T).topk(ALIKE).indices

    def penalty(self, rule: str, weight: float, keep: float) -> Penalty:
        if rule == "self_distillation":
            taught = self.head(self.z).detach()
            return lambda z, rows: weight * logit_loss(self.head(z), taught[rows], 2)
        targets = self._targets(rule, keep)
        return lambda z, rows: weight * F.mse_loss(z, targets[rows])

    def _targets(self, rule: str, keep: float) -> Tensor:
        masks, labels = kept_dimensions(self.relevance, self.counts, "top", keep), self.labels
        centre = self.z.mean(0)
        length = (self.z - centre).square().sum(1).mean().sqrt()
        return {
            "relevance": self.z * masks[labels],
            "random": self.z * shuffled(masks, 0)[labels],
            "no_mask": self.z,
            "shrunk": keep * self.z,  # a random mask's expected value: smaller, but the same for all classes
            "class_mean": self.means[labels],
            "code": centre + length * equiangular(self.means)[labels],
        }[rule]
