"""The images that a baseline's definition asks for."""

import torch

from vitlab.data.probe import Probe, draw_images
from vitlab.data.source import Source
from vitlab.errors import VitlabError
from vitlab.proxies.baselines.catalogue import Baseline


def baseline_inputs(
    proxy: Baseline, source: Source, *, count: int, size: int, seed: int, noise: float = 0.0
) -> Probe:
    """Return `count` images for each of the proxy's batches, with labels if it reads them."""
    notes: tuple[str, ...] = ()
    if proxy.inputs in ("ones", "gaussian") and source.name != "gaussian":
        notes, source = (f"{proxy.title} defines its own input, and reads no data set.",), Source("gaussian")
    if proxy.inputs == "ones":
        return Probe(torch.ones(1, 3, size, size), notes)
    probe = draw_images(source, count=count * proxy.batches, size=size, seed=seed, noise=noise)
    if proxy.inputs == "labelled" and probe.labels is None:
        raise VitlabError(
            f"dataset: {proxy.title} needs labelled images, and {source.root or source.name} has no classes; "
            "give dataset=folder dataset.root=FOLDER with a folder for each class, or another data set"
        )
    labels = probe.labels if proxy.inputs == "labelled" else None
    return Probe(probe.images, (*notes, *probe.notes), labels)
