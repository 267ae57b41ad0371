"""Scoring Tiny's 1,001 architectures, against the arithmetic floor and the usual ways."""

from collections.abc import Iterator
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
from vitlab.models.autoformer.modules import AutoFormer
from vitlab.proxies.closed_form import ClosedFormScorer
from vitlab.proxies.feature_proxy import FeatureProxy

FLOOR_FLOP = 1.84e12  # the matrix products in the 17,474 distinct sublayers of the Tiny table
PAPER_BATCH, PAPER_SAMPLE = 64, 3
CLOSED_FORM_COUNT = 100_000


@torch.inference_mode()
def figures() -> Iterator[Figure]:
    rate_before = matrix_product_rate()
    with whole_command("+experiment=proxy_tiny") as run:
        rate = fmean([rate_before, matrix_product_rate()])
        archs = read_architectures(run.folder / "scores.csv")
    scoring, count = run.metrics["scoring_seconds"], len(archs)
    floor, has_table = FLOOR_FLOP / rate, "spearman" in run.metrics

    def figure(what: str, seconds: float, limit: float | None = None) -> Figure:
        target = at_most(seconds / floor, limit, " × floor") if limit and has_table else ""
        return Figure(what, f"{seconds:,.1f} s", f"{seconds / floor:.2f} × floor", target)

    yield figure(f"Floor: {FLOOR_FLOP / 1e12:.2f} TFLOP at {rate / 1e9:.0f} GFLOP/s", floor)
    rows = "the Tiny table" if has_table else "a sample (the floor is the missing table's)"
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
