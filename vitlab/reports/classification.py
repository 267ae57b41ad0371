"""The table and the report of a classification."""

import io
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps
from pydantic import BaseModel

from vitlab.data.notes import counted
from vitlab.models.model_spec import ModelSpec
from vitlab.reports.report import Gallery, Report, Tile
from vitlab.reports.tables import Table, path_cell

TABLE_FILE, FEATURES_FILE, MAPS_FOLDER = "predictions.csv", "features.npy", "relevance"
THUMBNAIL, MAP_SIDE = 160, 224  # pixels
SHOWN_ROWS = 20
_OPACITY = 0.85


class ClassNames(NamedTuple):
    labels: tuple[str, ...]  # as a data set's folders are named
    descriptions: tuple[str, ...] | None = None  # where the labels are WordNet ids

    def in_words(self, index: int) -> str:
        return (
            f"{self.descriptions[index]} ({self.labels[index]})" if self.descriptions else self.labels[index]
        )


class Answer(NamedTuple):
    """One image's result. Answers sort with the least certain first."""

    confidences: list[float]
    row: int
    classes: list[int]


class Tally(BaseModel):
    """What a report needs of the rows so far. It does not grow with their number."""

    rows: int = 0
    failed: int = 0
    counts: dict[int, int] = {}  # by class
    confidences: dict[int, float] = {}  # their sum, by class
    least_certain: list[Answer] = []
    failures: dict[int, str] = {}  # the causes of the first few, by row
    has_16_bits: bool = False

    def add(self, answers: Sequence[Answer], failures: Mapping[int, str], rows: int, kept: int) -> None:
        self.rows, self.failed = self.rows + rows, self.failed + len(failures)
        for (confidence, *_), _, (label, *_) in answers:
            self.counts[label] = self.counts.get(label, 0) + 1
            self.confidences[label] = self.confidences.get(label, 0) + confidence
        self.least_certain = sorted([*self.least_certain, *answers])[:kept]
        self.failures = dict(sorted({**self.failures, **failures}.items())[:SHOWN_ROWS])


def table_columns(names: ClassNames, top: int) -> list[str]:
    runners_up = [f"{column}_{rank}" for rank in range(2, top + 1) for column in ("label", "confidence")]
    return [
        "path",
        "label",
        "confidence",
        *runners_up,
        *(["description"] if names.descriptions else []),
        "error",
    ]


def table_row(path: str, answer: Answer | None, error: str | None, names: ClassNames, top: int) -> list[Any]:
    if answer is None:
        return [path_cell(path), *[None] * (len(table_columns(names, top)) - 2), error]
    row: list[Any] = [path_cell(path)]
    for index, confidence in zip(answer.classes, answer.confidences, strict=True):
        row += names.labels[index], round(confidence, 6)
    return [*row, *([names.descriptions[answer.classes[0]]] if names.descriptions else []), None]


def how_to_classify(model: Path) -> str:
    """Return the closing line of a run that leaves a model."""
    checkpoint = shlex.quote(f"checkpoint={model}")
    return f"To label new images: python -m vitlab +experiment=classify {checkpoint} dataset.root=FOLDER"


def tile(image: Image.Image, path: str, answer: Answer, names: ClassNames) -> Tile:
    image.save(jpeg := io.BytesIO(), "JPEG", quality=85)
    return Tile(jpeg.getvalue(), [*_likeliest(answer, names)[:2], path])


def thumbnail(image: Image.Image) -> Image.Image:
    scale = THUMBNAIL / max(image.size)
    size = max(1, round(scale * image.width)), max(1, round(scale * image.height))
    return image.resize(size, Image.Resampling.BILINEAR, reducing_gap=2)


def relevance_picture(pixels: np.ndarray, relevance: np.ndarray, cell: int) -> Image.Image:
    """Return the model's input, uint8 [channels, height, width], beside its `relevance` [rows, columns]."""
    from matplotlib import colormaps  # slow to import, and most runs draw no map

    _, height, width = pixels.shape
    seen = Image.fromarray(np.moveaxis(pixels, 0, -1).repeat(3 // len(pixels), -1))
    seen = ImageOps.scale(seen, max(1, MAP_SIDE / max(height, width)))
    relevance = np.nan_to_num(relevance)
    signed = relevance / (np.abs(relevance).max() or 1)
    colours = colormaps["bwr"](np.where(signed > 0, 1.0, 0.0), alpha=_OPACITY * np.abs(signed), bytes=True)
    box = 0, 0, width / cell, height / cell  # the last cells may reach past the image
    layer = Image.fromarray(colours).resize(seen.size, Image.Resampling.BILINEAR, box)
    grey = seen.convert("L").point(lambda value: 64 + value * 3 // 4)  # its own colours would read as values
    both = Image.new("RGB", (2 * seen.width, seen.height))
    both.paste(seen)
    both.paste(Image.alpha_composite(grey.convert("RGBA"), layer), (seen.width, 0))
    return both


class Classified(NamedTuple):
    spec: ModelSpec
    names: ClassNames
    paths: Sequence[str]
    tally: Tally
    pictures: Sequence[Tile]
    maps: Sequence[Tile]
    feature_width: int | None
    images_per_second: float | None  # None where an earlier start had done them all


def classification_report(result: Classified, folder: Path) -> Report:
    spec, names, paths, tally = result[:4]
    done, labelled = tally.rows - tally.failed, sum(tally.counts.values())
    confidence = sum(tally.confidences.values()) / labelled if labelled else None
    lines = [f"{'Labelled' if names.labels else 'Read'} {counted(done, 'image')}: {folder / TABLE_FILE}"]
    if tally.rows == 1:
        lines[:0] = (
            f"{_printable(paths[0])}: {'; '.join(_likeliest(answer, names))}"
            for answer in tally.least_certain
        )
    if tally.failed:
        lines.append(f"Warning: {counted(tally.failed, 'file')} got no result; the column error says why.")
    if result.feature_width:
        lines.append(
            f"Embeddings of width {result.feature_width:,}, in the table's order: {folder / FEATURES_FILE}"
        )
    if result.maps:
        explained = counted(len(result.maps), "least certain image")
        lines.append(f"Relevance maps of the {explained}: {folder / MAPS_FOLDER}")
    commonest = sorted(tally.counts.items(), key=lambda item: (-item[1], item[0]))
    classes = [
        (names.in_words(label), n, tally.confidences[label] / n) for label, n in commonest[:SHOWN_ROWS]
    ]
    failures = [(_printable(paths[row]), cause) for row, cause in tally.failures.items()]
    tables = [
        Table(_first("Labels", classes, len(commonest)), ("label", "images", "mean confidence"), classes),
        Table(_first("Files without a result", failures, tally.failed), ("path", "error"), failures),
    ]
    galleries = [
        Gallery(
            "Why it chose these labels",
            "On the left is what the model saw. On the right, red speaks for the label and blue against it.",
            result.maps,
        ),
        Gallery(
            "The least certain first",
            f"{len(result.pictures):,} of {counted(labelled, 'image')}, each with its label and runner-up.",
            result.pictures,
        ),
    ]
    return Report(
        f"Labels by {spec.in_words}",
        {
            "n": done,
            "failed": tally.failed,
            "confidence": confidence,
            "images_per_second": result.images_per_second,
        },
        tables=[table for table in tables if table.rows],
        conclusions=lines,
        galleries=[gallery for gallery in galleries if gallery.tiles],
        details={
            "model": spec.title,
            "temperature": spec.temperature,
            "preprocessing": spec.to_primitives()["preprocessing"],
        },
    )


def _likeliest(answer: Answer, names: ClassNames) -> list[str]:
    pairs = zip(answer.classes, answer.confidences, strict=True)
    return [f"{names.in_words(index)}, {confidence:.1%}" for index, confidence in pairs]


def _printable(path: str) -> str:
    """Return the path with any control character spelt out, as a terminal would obey it."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in path)


def _first(title: str, shown: Sequence[Any], total: int) -> str:
    return title if len(shown) == total else f"{title}: the first {len(shown)} of {total:,}"
