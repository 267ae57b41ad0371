"""The inputs that a training-free proxy sees."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch

from vitlab.data.notes import counted, listed
from vitlab.data.source import Source
from vitlab.data.streams import Purpose, stream
from vitlab.errors import VitlabError

SCALE_IMAGES = 32  # a proxy reads few images, so about this many settle the scale of 16-bit files


@dataclass(frozen=True, eq=False)
class Probe:
    images: torch.Tensor  # float32 [count, 3, size, size], normalised
    notes: tuple[str, ...]
    labels: torch.Tensor | None = None  # [count], where the images have at least two classes


def draw_images(source: Source, *, count: int, size: int, seed: int, noise: float = 0.0) -> Probe:
    """Draw `count` different images, and add N(0, noise²) to them. Image i is the same whatever `count`."""
    if count < 1:
        raise VitlabError(f"the number of images to draw must be at least 1, not {count}")
    if size < 1:
        raise VitlabError(f"the image size must be at least 1, not {size}")
    if not 0 <= noise < math.inf:
        raise VitlabError(f"the noise's standard deviation must be finite and at least 0, not {noise}")
    if source.name == "gaussian":
        note = f"Drew {counted(count, 'synthetic Gaussian image')} with seed {seed}."
        probe = Probe(_normal("gaussian", count, size, seed), (note,))
    else:
        probe = _pictures(source, count, size, seed)
    if noise == 0:
        return probe
    noisy = probe.images + noise * _normal("noise", count, size, seed)
    note = f"Added Gaussian noise with standard deviation {noise:g} after normalisation."
    return Probe(noisy, (*probe.notes, note), probe.labels)


def _normal(purpose: Purpose, count: int, size: int, seed: int) -> torch.Tensor:
    # NumPy fills the array in order, so a longer draw begins with the shorter one.
    return torch.from_numpy(stream(seed, purpose).standard_normal((count, 3, size, size), dtype=np.float32))


def _pictures(source: Source, count: int, size: int, seed: int) -> Probe:
    # Imported here so that the default, Gaussian, input starts without PIL and timm.
    from vitlab.data.contents import bit_depth_of
    from vitlab.data.decoding import UnreadableImageError
    from vitlab.data.imageset import FileSet
    from vitlab.data.splits import open_for_probing

    pool = open_for_probing(source, seed)
    if isinstance(pool, FileSet):
        spread = pool.subset(range(0, len(pool), max(1, len(pool) // SCALE_IMAGES)))
        pool = replace(pool, bit_depth=source.bit_depth or bit_depth_of(spread) or pool.bit_depth)
    if len(pool) < count:
        raise VitlabError(_too_few(source, count, len(pool)))

    from timm.data.transforms_factory import create_transform

    transform = create_transform(size, interpolation="bicubic", crop_pct=1.0 if pool.cropped else 0.875)
    drawn: dict[object, torch.Tensor] = {}
    skipped, labels = [], []
    for index in stream(seed, "draw").permutation(len(pool)).tolist():
        try:
            drawn[pool.keys[index]] = transform(pool.image(index))
            labels.append(pool.labels[index])
        except UnreadableImageError:
            if not source.skip_unreadable:
                raise
            skipped.append(pool.keys[index])
        if len(drawn) == count:
            break
    else:
        raise VitlabError(f"{_too_few(source, count, len(drawn))}. Unreadable: {listed(skipped)}")

    notes = [*pool.notes, f"Drew {counted(count, 'image')} with seed {seed}: {listed(drawn, limit=3)}."]
    if skipped:
        notes.append(f"Warning: skipped {counted(len(skipped), 'unreadable image')}: {listed(skipped)}.")
    known = torch.tensor(labels) if len(pool.classes) > 1 else None
    return Probe(torch.stack(list(drawn.values())), tuple(notes), known)


def _too_few(source: Source, count: int, found: int) -> str:
    return (
        f"dataset: {source.root or source.name} has {counted(found, 'image')} to draw from, not counting any "
        f"validation or test images set aside, but the proxy needs {count:,}; ask for fewer, or add images"
    )
