"""Ten times the work, and the commands that should answer at once."""

import io
import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from PIL import Image

from experiments.bench.timing import Figure, at_most, typical_seconds, whole_command
from vitlab.data.source import Source
from vitlab.data.splits import open_split

ARCHITECTURES, IMAGES, CLASSES = (1_000, 10_000), (10_000, 100_000), 100
LABELLED_ROWS = (100_000, 1_000_000)
QUICK = {
    "The list of experiments": [],
    "--help": ["--help"],
    "inspect on an architecture file": ["+experiment=inspect", "arch=arch.txt"],
    "A config error": ["+experiment=proxy_tiny", "proxy.u=0"],
}


def figures() -> Iterator[Figure]:
    yield from _quick_answers()
    yield from _scanning()
    yield from _label_tables()
    yield from _scoring()


def _quick_answers() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "arch.txt").write_text("autoformer:d192:h3-4:r3.5-4")
        for what, arguments in QUICK.items():
            command = [sys.executable, "-m", "vitlab", *arguments]
            run = partial(
                subprocess.run, command, cwd=scratch, capture_output=True, check="error" not in what
            )
            seconds = typical_seconds(run, 5)
            yield Figure(what, f"{seconds:.2f} s", "", at_most(seconds, 2 if arguments else 1, " s"))


def _scanning() -> Iterator[Figure]:
    Image.new("RGB", (8, 8)).save(picture := io.BytesIO(), "png")
    seconds = []
    for count in IMAGES:
        with tempfile.TemporaryDirectory() as scratch:
            for number in range(count):
                (folder := Path(scratch, f"class_{number % CLASSES}")).mkdir(exist_ok=True)
                (folder / f"{number}.png").write_bytes(picture.getvalue())
            seconds.append(
                typical_seconds(partial(open_split, Source("folder", root=scratch), "train", 0), 5)
            )
    yield _growth(f"Scanning {IMAGES[0]:,} and {IMAGES[1]:,} images", seconds, "s", 11)


def _label_tables() -> Iterator[Figure]:
    """The files are empty, as scanning opens no picture."""
    seconds, gigabytes = [], []
    for count in LABELLED_ROWS:
        with tempfile.TemporaryDirectory() as scratch:
            (images := Path(scratch, "images")).mkdir()
            for number in range(count):
                (images / f"p{number}.jpg").touch()
            rows = "".join(f"p{number}.jpg,class_{number % CLASSES}\n" for number in range(count))
            Path(scratch, "labels.csv").write_text("image,label\n" + rows)
            scan = partial(open_split, Source("folder", root=scratch), "train", 0)
            seconds.append(typical_seconds(scan, 1))
            tracemalloc.start()
            scan()
            gigabytes.append(tracemalloc.get_traced_memory()[1] / 1e9)
            tracemalloc.stop()
    yield _growth(
        f"Scanning tables of {LABELLED_ROWS[0]:,} and {LABELLED_ROWS[1]:,} labels", seconds, "s", 12
    )
    yield _growth("Their peak memory", gigabytes, "GB", 11)


def _scoring() -> Iterator[Figure]:
    runs = []
    for count in ARCHITECTURES:
        with whole_command("+experiment=proxy_tiny", "benchmark=none", f"benchmark.limit={count}") as run:
            runs.append(run)
    what = f"Scoring {ARCHITECTURES[0]:,} and {ARCHITECTURES[1]:,} architectures of Tiny"
    yield _growth(what, [run.metrics["scoring_seconds"] for run in runs], "s", 11)
    yield _growth("The whole commands", [run.seconds for run in runs], "s", 11)
    yield _growth("Their peak memory", [run.peak_bytes / 1e9 for run in runs], "GB", 1.3)


def _growth(what: str, values: list[float], unit: str, limit: float) -> Figure:
    few, many = values
    return Figure(what, f"{few:.2f} and {many:.2f} {unit}", f"{many / few:.2f} ×", at_most(many / few, limit))
