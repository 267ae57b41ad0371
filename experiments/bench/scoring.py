"""Scoring Tiny's 1,001 architectures, against the arithmetic floor and the usual ways."""

from collections.abc import Iterator, Sequence
from random import Random
from statistics import fmean

import timm
import torch

from experiments.bench.timing import (
    Figure,
    at_most,
    matrix_product_rate,
    timings,
    typical_seconds,
    whole_command,
)
from vitlab.benchmarks.architecture_files import read_architectures
from vitlab.benchmarks.space_files import load_space
from vitlab.models.autoformer import AutoFormer
from vitlab.proxies.closed_form import ClosedFormScorer
from vitlab.proxies.feature_proxy import FeatureProxy
from vitlab.proxies.sublayers import Sublayer, sublayer_path
from vitlab.spaces.architecture import HEAD_WIDTH, AutoFormerArch

TOKENS = 197
PAPER_BATCH, PAPER_SAMPLE = 64, 3
CLOSED_FORM_COUNT = 100_000


def tree_flop(archs: Sequence[AutoFormerArch]) -> int:
    """The matrix products of every distinct sublayer of the prefix tree, without relative positions."""

    def flop(sublayer: Sublayer) -> int:
        if sublayer.kind == "attention":
            return HEAD_WIDTH * sublayer.size * TOKENS * (8 * sublayer.width + 4 * TOKENS)
        return 4 * TOKENS * sublayer.width * sublayer.size if sublayer.kind == "mlp" else 0

    prefixes = {path[:end] for path in map(sublayer_path, archs) for end in range(1, len(path))}
    return sum(flop(prefix[-1]) for prefix in prefixes)


@torch.inference_mode()
def figures() -> Iterator[Figure]:
    rate_before = matrix_product_rate()
    with whole_command("+experiment=proxy_tiny") as run:
        rate = fmean([rate_before, matrix_product_rate()])
        archs = read_architectures(run.folder / "scores.csv")
    flop, scoring, count = tree_flop(archs), run.metrics["scoring_seconds"], len(archs)
    floor = flop / rate

    def figure(what: str, seconds: float, limit: float | None = None) -> Figure:
        target = at_most(seconds / floor, limit, " × floor") if limit else ""
        return Figure(what, f"{seconds:,.1f} s", f"{seconds / floor:.2f} × floor", target)

    yield figure(f"Floor: {flop / 1e12:.2f} TFLOP at {rate / 1e9:.0f} GFLOP/s", floor)
    rows = "the Tiny table" if "spearman" in run.metrics else "a sample of Tiny (no table)"
    yield figure(f"Scoring {count:,} architectures of {rows}", scoring, 2.0)
    yield figure("The whole command", run.seconds, 3.5)
    yield Figure(
        "Its peak memory", f"{run.peak_bytes / 1e9:.2f} GB", "", at_most(run.peak_bytes / 1e9, 2, " GB")
    )

    space, images = load_space("autoformer_tiny"), torch.randn(PAPER_BATCH, 3, 224, 224)
    supernet = AutoFormer(space.supernet).eval()
    sample = iter(Random(0).sample(archs, PAPER_SAMPLE + 1))
    seconds = typical_seconds(lambda: supernet(images, next(sample)), PAPER_SAMPLE)
    yield figure(
        f"The paper's procedure: {PAPER_BATCH} images a pass, scaled from {PAPER_SAMPLE}", seconds * count
    )
    deit = timm.create_model("deit_tiny_patch16_224").eval()
    seconds = typical_seconds(lambda: deit(images[:1]), 50)
    yield figure("deit_tiny_patch16_224: one image a pass, scaled from 50", seconds * count)

    rng = Random(0)
    many = [space.draw(rng) for _ in range(CLOSED_FORM_COUNT)]
    (seconds,) = timings(lambda: ClosedFormScorer(FeatureProxy())(many), 1)
    yield Figure(
        f"Closed form, {len(many):,} architectures", f"{seconds:.2f} s", "", at_most(seconds, 2, " s")
    )
