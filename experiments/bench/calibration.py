"""What token feedback and relevance cost, beside the plain backbone. Rivals take turns."""

from collections.abc import Iterator

import timm
import torch

from experiments.bench.timing import Figure, compared
from vitlab.calibration.relevance import relevance
from vitlab.models.model_spec import Feedback
from vitlab.models.two_pass import TwoPass

BACKBONES = (("deit_small_patch16_224", 224, 8), ("vit_small_patch14_dinov2", 56, 64))  # with size and batch
MOST_INFERENCE_COST, MOST_RELEVANCE_COST = 2.0, 1.5


def backbone_figures(name: str, size: int, count: int) -> Iterator[Figure]:
    backbone = timm.create_model(name, img_size=size, num_classes=100).eval()
    calibrated, images, labels = (
        TwoPass(backbone, Feedback()),
        torch.randn(count, 3, size, size),
        torch.arange(count),
    )
    setting = f"{name}, {count} images of {size} px"

    def forward_and_backward() -> None:
        backbone.zero_grad()
        backbone(images).gather(1, labels[:, None]).sum().backward()

    with torch.inference_mode():
        inference = compared(
            f"Token-calibrated inference: {setting}",
            lambda: calibrated(images),
            "the backbone",
            lambda: backbone(images),
            MOST_INFERENCE_COST,
            rounds=11,
        )
    yield inference
    yield compared(
        f"Relevance at the first block's input: {setting}",
        lambda: relevance(backbone, images, labels, [0]),
        "forward and backward",
        forward_and_backward,
        MOST_RELEVANCE_COST,
        rounds=3,
    )


def figures() -> Iterator[Figure]:
    for backbone in BACKBONES:
        yield from backbone_figures(*backbone)
