"""`make gpu-check`: scores on CUDA against the CPU's, every module in mixed precision, and Tiny's time."""

import argparse
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from random import Random

import torch

from experiments.bench.timing import Figure, at_most, whole_command
from vitlab.benchmarks.space_files import load_space
from vitlab.data.source import Source
from vitlab.proxies.baselines.catalogue import BASELINES, Baseline
from vitlab.proxies.baselines.inputs import baseline_inputs
from vitlab.proxies.baselines.scorer import BaselineScorer
from vitlab.proxies.feature_proxy import FeatureProxy
from vitlab.proxies.forward import ForwardScorer
from vitlab.spaces.architecture import Architecture

_BRIEF = ("dataset=shapes", "recipe.epochs=1", "recipe.warmup_epochs=0", "recipe.steps_per_epoch=4")
COMMANDS = {
    "SearchModule": ("+experiment=search_micro", "search.evaluations=60"),
    "ClassifierModule": ("+experiment=retrain_micro", *_BRIEF),
    "Teacher": (
        *("+experiment=retrain", "backbone.name=resnet10t", "backbone.pretrained=false"),
        *("recipe=retrain_cpu", *_BRIEF),
    ),
    "DistillationModule": (
        *("+experiment=distill", "recipe=distill_cpu", "arch=autoformer:d32:h1-1-1-1:r2-2-2-2:i32:p8:c10"),
        *("checkpoint={Teacher}", *_BRIEF),
    ),
    "SupernetModule": ("+experiment=supernet_train", "supernet=micro", "recipe=supernet_cpu", *_BRIEF),
    "CalibratorModule": ("+experiment=calibrate_demo", "calibration.baseline.epochs=1", *_BRIEF),
    "DiagnosticsModule": ("+experiment=diagnose", "checkpoint={CalibratorModule}", "diagnose.images=12"),
}


def _sample(space: str, count: int) -> list[Architecture]:
    rng = Random(0)
    return [load_space(space).draw(rng) for _ in range(count)]


def _compared(what: str, on_cpu: list[float], on_device: list[float], limit: float) -> Figure:
    expected, found = (torch.tensor(scores, dtype=torch.float64) for scores in (on_cpu, on_device))
    error = float((found - expected).abs().max() / expected.abs().max())
    return Figure(what, f"{error:.1e} relative", "", at_most(error, limit))


def scores(device: str) -> Iterator[Figure]:
    # The minimum eigenvalue picks variables, and rounding can flip a near tie.
    limits = {
        FeatureProxy(): 1e-5,
        FeatureProxy(axis="embedding", u=8): 1e-5,
        FeatureProxy("min_eigen", u=8): 1e-2,
    }
    for space in ("autoformer_tiny", "pit"):
        for proxy, limit in limits.items():
            archs, scorer = _sample(space, 4), ForwardScorer(proxy)
            yield _compared(f"{space}: {proxy}", scorer(archs), scorer(archs, device), limit)
    archs = _sample("micro", 4)
    for name, proxy in BASELINES.items():
        if isinstance(proxy, Baseline):
            probe = baseline_inputs(proxy, Source("shapes"), count=4, size=archs[0].geometry.img_size, seed=0)
            rival = BaselineScorer(proxy, probe.images, probe.labels)
            yield _compared(
                f"micro: {name}", rival(archs), rival(archs, device), 1e-2 if name == "zico" else 1e-3
            )


def modules(device: str) -> Iterator[Figure]:
    precision = "trainer.precision=" + ("bf16-mixed" if device == "cpu" else "auto")
    folders = dict.fromkeys(COMMANDS, Path("failed"))  # later commands read earlier ones' models
    with ExitStack() as runs:
        for name, overrides in COMMANDS.items():
            command = (*(key.format_map(folders) for key in overrides), precision, "logger=none")
            try:
                run = runs.enter_context(whole_command(*command, accelerator=device))
            except subprocess.CalledProcessError as error:
                yield Figure(name, "", "", f"MISSED: exit status {error.returncode}")
                continue
            folders[name] = run.folder
            is_finite = any(run.metrics.get(key) is not None for key in ("top1", "score", "oracle"))
            yield Figure(name, f"{run.seconds:.0f} s", "", "met" if is_finite else "MISSED: no finite result")


def speed(device: str) -> Iterator[Figure]:
    with whole_command("+experiment=proxy_tiny", "logger=none", accelerator=device) as run:
        seconds = run.metrics["scoring_seconds"]
        yield Figure(
            f"Scoring {run.metrics['n']:,} of Tiny", f"{seconds:.2f} s", "", at_most(seconds, 1, " s")
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--device", choices=("cuda", "cpu"), default="cuda", help="cpu only tries this script out"
    )
    chosen = parser.parse_args().device
    if chosen == "cuda" and not torch.cuda.is_available():
        sys.exit("There is no CUDA GPU here.")
    print(torch.cuda.get_device_name() if chosen == "cuda" else "CPU", f"torch {torch.__version__}", sep=", ")
    failures = 0
    for part in (scores, modules, speed):
        for figure in part(chosen):
            print("; ".join(filter(None, figure)), flush=True)
            failures += part is not speed and "MISSED" in figure.target  # speed is a goal, not a check
    sys.exit(f"{failures} checks failed." if failures else 0)
