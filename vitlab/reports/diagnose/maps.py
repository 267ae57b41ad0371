"""The heat maps of a diagnosis: over images, and over dimensions."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from PIL import Image, ImageOps

from vitlab.reports.figures import as_picture, drawable
from vitlab.reports.report import Picture

TILE, GAP, FOOT = 96, 6, 24  # pixels: a map's longer side, the space beside it, and that for its scale
OPACITY = 0.65
_DPI, _LEFT, _TOP = 120, 170, 30


class MapRow(NamedTuple):
    lines: Sequence[str]  # its label
    pixels: np.ndarray  # [height, width, 3], from 0 to 1
    maps: np.ndarray  # [maps, rows, columns]


def overlay(pixels: np.ndarray, values: np.ndarray, hidden: float) -> np.ndarray:
    """Return `pixels` with a grid of `values` over them in colour, except the weakest share `hidden`."""
    values = np.nan_to_num(values)
    scaled = (values - values.min()) / (np.ptp(values) or 1)
    ranks = values.argsort(axis=None, kind="stable").argsort().reshape(values.shape)
    is_shown = ranks >= min(round(hidden * values.size), values.size - 1)
    patches = [
        np.arange(side) * count // side for side, count in zip(pixels.shape, values.shape, strict=False)
    ]
    colours, opacity = (
        layer[np.ix_(*patches)] for layer in (colormaps["viridis"](scaled)[..., :3], OPACITY * is_shown)
    )
    grey = pixels.mean(-1, keepdims=True)  # the image's own colours would read as values
    return grey + opacity[..., None] * (colours - grey)


def heat_maps(rows: Sequence[MapRow], titles: Sequence[str], hidden: float, caption: str) -> Picture:
    """Draw rows of an image and its maps. They are one mosaic, since a hundred axes take seconds."""
    width, height = _LEFT + (len(titles) + 1) * (TILE + GAP), _TOP + len(rows) * (TILE + FOOT)
    mosaic, figure = np.ones((height, width, 3)), Figure(figsize=(width / _DPI, height / _DPI), dpi=_DPI)

    def write(x: float, y: float, text: str, size: float, side: str = "center") -> None:
        figure.text(x / width, 1 - y / height, text, size=size, ha=side, va="center", parse_math=False)

    lefts = [_LEFT + column * (TILE + GAP) for column in range(len(titles) + 1)]
    for left, title in zip(lefts, ["input", *titles], strict=True):
        write(left + TILE / 2, _TOP / 2, title, 9)
    for place, row in enumerate(rows):
        top, picture = _TOP + place * (TILE + FOOT), Image.fromarray((255 * row.pixels).astype(np.uint8))
        pixels = np.asarray(ImageOps.contain(picture, (TILE, TILE), Image.Resampling.BICUBIC)) / 255
        tall, wide, _ = pixels.shape
        tiles = [pixels, *(overlay(pixels, values, hidden) for values in row.maps)]
        for left, tile in zip(lefts, tiles, strict=True):
            mosaic[top + (TILE - tall) // 2 :, left + (TILE - wide) // 2 :][:tall, :wide] = tile
        for left, values in zip(lefts[1:], row.maps, strict=True):
            write(left + TILE / 2, top + TILE + 9, f"{values.min():.3f}…{values.max():.3f}", 7)
        write(_LEFT - GAP, top + TILE / 2, "\n".join(map(drawable, row.lines)), 8.5, "right")
    figure.figimage(mosaic.clip(0, 1), origin="upper")
    return as_picture(figure, caption)


def relevance_panels(
    matrices: Mapping[str, np.ndarray], bands: Sequence[tuple[str, int]], caption: str
) -> Picture:
    """Draw a panel for each matrix of relevance.

    `matrices` are [rows, dimensions], on one scale. `bands` are the names and lengths of runs of rows.
    """
    names, lengths = zip(*bands, strict=True)
    ends, inches = np.cumsum(lengths), len(bands) * (0.2 if max(lengths) == 1 else 0.55)
    figure = Figure(figsize=(9.6, 0.5 + len(matrices) * (inches + 0.55)), dpi=_DPI, layout="constrained")
    axes = figure.subplots(len(matrices), squeeze=False)[:, 0]
    # A few huge dimensions would leave all the others white.
    sizes = np.abs(np.nan_to_num(np.concatenate([matrix.ravel() for matrix in matrices.values()])))
    limit = float(np.quantile(sizes, 0.995) or sizes.max() or 1)
    for panel, (title, matrix) in zip(axes, matrices.items(), strict=True):
        image = panel.imshow(
            matrix, "RdBu_r", vmin=-limit, vmax=limit, aspect="auto", interpolation="nearest"
        )
        centres = ends - (np.array(lengths) + 1) / 2
        panel.set_yticks(centres, list(map(drawable, names)), parse_math=False)
        for end in ends[:-1] if max(lengths) > 1 else ():
            panel.axhline(end - 0.5, color="black", linewidth=0.8)
        if len(matrices) > 1:
            panel.set_title(title)
    axes[-1].set_xlabel("dimension")
    figure.colorbar(image, ax=list(axes), label="relevance", extend="both", pad=0.02)
    return as_picture(figure, caption)
