"""Scoring Tiny's 1,001 architectures, against the arithmetic floor and the usual ways."""

import json
import os
from collections.abc import Iterator
from random import Random
from unittest.mock import patch

import timm
import torch

from experiments.bench.floor import product_rates, tree_flop
from experiments.bench.timing import Figure, at_most, timings, typical_seconds, whole_command
from vitlab.benchmarks.architecture_files import read_architectures
from vitlab.benchmarks.space_files import load_space
from vitlab.models.autoformer.modules import AutoFormer
from vitlab.proxies.closed_form import ClosedFormScorer
from vitlab.proxies.feature_proxy import FeatureProxy

MOST_SCORING, MOST_COMMAND = 1.5, 2.5  # times the floor, with default settings
PAPER_BATCH, PAPER_SAMPLE = 64, 3
CLOSED_FORM_COUNT = 100_000


@torch.inference_mode()
def figures() -> Iterator[Figure]:
    rates_before = product_rates()
    with whole_command("+experiment=proxy_tiny") as run:
        archs = read_architectures(run.folder / "scores.csv")
        precision = json.loads((run.folder / "result.json").read_text())["details"]["precision"]
    rates = {name: max(rate, rates_before[name]) for name, rate in product_rates().items()}
    flop, count, has_table = tree_flop(archs), len(archs), "spearman" in run.metrics
    floor = flop / max(rates.values())

    def figure(what: str, seconds: float, limit: float | None = None) -> Figure:
        target = at_most(seconds / floor, limit, " × floor") if limit and has_table else ""
        return Figure(what, f"{seconds:,.1f} s", f"{seconds / floor:.2f} × floor", target)

    for name, rate in rates.items():
        yield Figure(f"A float32 product by {name}", f"{rate / 1e9:.0f} GFLOP/s")
    yield figure(f"Floor: {flop / 1e12:.2f} TFLOP at the fastest of those", floor)
    rows = "the Tiny table" if has_table else "a sample"
    scoring = run.metrics["scoring_seconds"]
    yield figure(
        f"Scoring {count:,} architectures of {rows}, by default ({precision})", scoring, MOST_SCORING
    )
    yield figure("The whole command", run.seconds, MOST_COMMAND)
    yield Figure(
        "Its peak memory", f"{run.peak_bytes / 1e9:.2f} GB", "", at_most(run.peak_bytes / 1e9, 2, " GB")
    )
    with whole_command("+experiment=proxy_tiny", "proxy.precision=32-true") as run:
        yield figure("Scoring in float32 alone", run.metrics["scoring_seconds"])
        yield figure("The whole command", run.seconds)
    with patch.dict(os.environ, CXX="false"), whole_command("+experiment=proxy_tiny") as run:
        yield figure("Scoring by default, without a C++ compiler", run.metrics["scoring_seconds"])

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
