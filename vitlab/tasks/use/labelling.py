"""The classify task's pass over the images. It holds one batch, and saves its place as it goes."""

import io
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor
from tqdm import tqdm

from vitlab.config.classify import ClassifyConfig
from vitlab.data.image_transform import ImageTransform
from vitlab.data.unlabelled import ImageFiles, PixelBatch, pixel_batches
from vitlab.reports.classification import (
    FEATURES_FILE,
    TABLE_FILE,
    Answer,
    ClassNames,
    Tally,
    table_columns,
    table_row,
)
from vitlab.reports.tables import csv_bytes
from vitlab.storage.growing import are_intact, growing_files, saved_lengths
from vitlab.storage.steps import Steps
from vitlab.tasks.use.predictions import likeliest

SAVE_SECONDS = 2.0
PROGRESS_STEP = "progress.json"
_FEATURE = np.dtype("<f4")


class Progress(BaseModel):
    tally: Tally
    lengths: dict[str, int]  # of the files, with exactly the tally's rows in them


@dataclass(frozen=True)
class Labelling:
    files: ImageFiles
    transform: ImageTransform
    forward: Callable[[Tensor], tuple[Tensor, Tensor | None]]  # uint8 pixels to logits and any embeddings
    names: ClassNames
    temperature: float
    feature_width: int | None
    settings: ClassifyConfig

    @property
    def top(self) -> int:
        return min(self.settings.top, len(self.names.labels))

    def write(self, folder: Path, workers: int) -> tuple[Tally, int]:
        """Write the table and any embeddings. Return the tally, and the rows that were done before."""
        steps, headers = Steps(folder / "steps"), self._headers()
        progress = steps.read(PROGRESS_STEP, Progress.model_validate)
        if not (
            progress
            and progress.lengths.keys() == headers.keys()
            and are_intact(steps.folder, progress.lengths)
        ):
            steps.discard(PROGRESS_STEP)
            progress = Progress(tally=Tally(), lengths=dict.fromkeys(headers, 0))
        tally, start, total = progress.tally, progress.tally.rows, len(self.files.names)
        batches = pixel_batches(
            self.files,
            self.transform.pixels,
            start=start,
            batch_size=self.settings.batch_size,
            workers=workers,
        )
        pause = 0.1 if sys.stdout.isatty() else 10  # a log file needs few updates
        bar = tqdm(
            desc="Classifying", total=total, initial=start, unit="image", file=sys.stdout, mininterval=pause
        )
        with bar, growing_files(steps.folder, progress.lengths) as outputs:
            for name, header in () if start else headers.items():
                outputs[name].write(header)
            saved_at = time.monotonic()
            for batch in batches:
                for name, content in self._results(batch, tally).items():
                    outputs[name].write(content)
                if tally.rows == total or time.monotonic() - saved_at >= SAVE_SECONDS:
                    steps.write(
                        PROGRESS_STEP, Progress(tally=tally, lengths=saved_lengths(outputs)).model_dump()
                    )
                    saved_at = time.monotonic()
                bar.update(len(batch.rows))
        return tally, start

    def _headers(self) -> dict[str, bytes]:
        headers = {TABLE_FILE: csv_bytes([table_columns(self.names, self.top)])}
        if self.feature_width:
            shape = len(self.files.names), self.feature_width
            layout = {"descr": _FEATURE.str, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(header := io.BytesIO(), layout)
            headers[FEATURES_FILE] = header.getvalue()
        return headers

    def _results(self, batch: PixelBatch, tally: Tally) -> dict[str, bytes]:
        """Return what a batch adds to each file, and add it to the tally."""
        failures, answers = dict(batch.unreadable), {}
        features = np.full((len(batch.rows), self.feature_width or 0), np.nan, _FEATURE)
        if batch.pixels is not None:
            with torch.inference_mode():
                logits, embeddings = self.forward(batch.pixels)
            readable = np.array([row for row in batch.rows if row not in failures])
            is_finite = logits.flatten(1).isfinite().all(1).numpy()
            failures |= dict.fromkeys(readable[~is_finite].tolist(), "the model's output is not finite")
            if embeddings is not None:
                features[readable[is_finite] - batch.rows.start] = embeddings.numpy()[is_finite]
            if self.top:
                ranked = zip(readable.tolist(), *likeliest(logits, self.temperature, self.top), strict=True)
                answers = {
                    row: Answer(shares, row, classes)
                    for row, classes, shares in ranked
                    if row not in failures
                }
        kept = max(1, self.settings.pictures, self.settings.explain)
        tally.add(list(answers.values()), failures, len(batch.rows), kept)
        tally.has_16_bits |= batch.has_16_bits
        rows = (
            table_row(self.files.names[row], answers.get(row), failures.get(row), self.names, self.top)
            for row in batch.rows
        )
        return {TABLE_FILE: csv_bytes(rows)} | (
            {FEATURES_FILE: features.tobytes()} if self.feature_width else {}
        )
