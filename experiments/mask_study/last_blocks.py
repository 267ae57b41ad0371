"""Trains a backbone's last blocks and a head on the cached output of the blocks before them."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from PIL import Image
from timm.scheduler.cosine_lr import CosineLRScheduler
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from vitlab.data.evaluation import eval_transform
from vitlab.models.classifier import Classifier
from vitlab.models.timm_layout import layout_of

BLOCKS, BATCH, HEAD_LR = 2, 32, 1e-3
Penalty = Callable[[Tensor, Tensor], Tensor]  # from a batch's z, and its rows among the training tokens


@dataclass(frozen=True)
class Cached:
    tokens: Tensor  # [images, tokens, width]
    labels: Tensor


@torch.no_grad()
def cached(model: Classifier, folder: Path) -> Cached:
    """Return the input of the last blocks, for the images in class folders."""
    layout, paths = layout_of(model.network.eval()), sorted(folder.glob("*/*"))
    transform = eval_transform(**asdict(model.spec.preprocessing) | {"crop_pct": 1})
    parts = []
    for images in torch.stack([transform(Image.open(path).convert("RGB")) for path in paths]).split(BATCH):
        with torch.autocast("cpu"):
            tokens = layout.embed(images)
            for layer in range(1, layout.depth - BLOCKS + 1):
                tokens = layout.block(layer, tokens)
        parts.append(tokens.float())
    names = sorted({path.parent.name for path in paths})
    return Cached(torch.cat(parts), torch.tensor([names.index(path.parent.name) for path in paths]))


def _vectors(network: Any, tokens: Tensor) -> Tensor:
    layout = layout_of(network)
    with torch.autocast("cpu"), sdpa_kernel(SDPBackend.MATH):
        for layer in range(layout.depth - BLOCKS + 1, layout.depth):
            tokens = layout.block(layer, tokens)
        return layout.decision(layout.last_block(tokens, None)).float()


@torch.no_grad()
def vectors(network: Any, images: Cached) -> Tensor:
    """Return z, which the head reads: [images, width]."""
    return torch.cat([_vectors(network, tokens) for tokens in images.tokens.split(BATCH)])


def trained(
    start: Any, images: Cached, epochs: int, lr: float, smoothing: float = 0, penalty: Penalty | None = None
) -> Any:
    """Return a trained copy of `start`. Trials of one length see the same batches."""
    network, order = deepcopy(start), torch.Generator().manual_seed(epochs)
    own = [*network.blocks[-BLOCKS:].parameters(), *network.norm.parameters()]
    groups = [{"params": own, "lr": lr}, {"params": network.head.parameters(), "lr": HEAD_LR}]
    optimizer = torch.optim.AdamW(groups, weight_decay=0.05, fused=True)
    count = len(images.labels)
    batches = [rows for _ in range(epochs) for rows in torch.randperm(count, generator=order).split(BATCH)]
    schedule = CosineLRScheduler(optimizer, len(batches), warmup_t=len(batches) // 10, t_in_epochs=False)
    for step, rows in enumerate(batches):
        schedule.step_update(step)
        z = _vectors(network, images.tokens[rows])
        loss = F.cross_entropy(network.head(z), images.labels[rows], label_smoothing=smoothing)
        (loss + penalty(z, rows) if penalty else loss).backward()
        optimizer.step()
        optimizer.zero_grad()
    return network
