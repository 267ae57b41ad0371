"""A whole search, the exact optimum, and how well latency is predicted."""

from collections.abc import Iterator
from random import Random
from statistics import median

import torch

from experiments.bench.timing import Figure, at_most, timings, whole_command
from vitlab.benchmarks.space_files import load_space
from vitlab.models.latency import Stopwatch, predicted_latency
from vitlab.proxies.closed_form import closed_form
from vitlab.proxies.feature_proxy import FeatureProxy
from vitlab.search.optimum import optimum
from vitlab.spaces.budget import Budget, Limit
from vitlab.spaces.costs import count_params

PAPER_BUDGETS = {
    "autoformer_tiny": (4e6, 6e6),
    "autoformer_small": (20e6, 23e6),
    "autoformer_base": (51e6, 54e6),
    "pit": (1e6, 5e6),
}
LATENCY_SAMPLE = 20


def exact_seconds(name: str) -> float:
    space, budget = load_space(name), Budget((Limit("params", count_params, *PAPER_BUDGETS[name]),))
    return timings(lambda: optimum(space, budget, closed_form(FeatureProxy())), 1)[0]


def latency_errors_percent(name: str) -> dict[str, float]:
    """In the same rounds only the sum can err. Timed before, as in a search, the machine drifts too."""
    space, rng = load_space(name), Random(0)
    stopwatch = Stopwatch(torch.device("cpu"), batch_size=1, threads=torch.get_num_threads())
    archs, parts = [space.draw(rng) for _ in range(LATENCY_SAMPLE)], stopwatch.parts(space.extremes())
    networks, before = stopwatch.networks(archs), stopwatch.milliseconds(parts)
    together = stopwatch.milliseconds(parts | networks)
    return {
        when: 100 * median(abs(predicted_latency(times)(arch) / together[arch.text] - 1) for arch in archs)
        for when, times in (("in the same rounds", together), ("before", before))
    }


def figures() -> Iterator[Figure]:
    with whole_command("+experiment=search_tiny") as run:
        what, gigabytes = f"search_tiny, {run.metrics['evaluations']:,} evaluations", run.peak_bytes / 1e9
        yield Figure(
            f"{what}: the whole command", f"{run.seconds:.1f} s", "", at_most(run.seconds, 120, " s")
        )
        yield Figure("Its peak memory", f"{gigabytes:.2f} GB", "", at_most(gigabytes, 3, " GB"))
    seconds = max(map(exact_seconds, PAPER_BUDGETS))
    yield Figure(
        "The exact optimum, slowest of four spaces", f"{seconds:.2f} s", "", at_most(seconds, 1, " s")
    )
    for name in ("autoformer_tiny", "pit"):
        for when, error in latency_errors_percent(name).items():
            what = f"Latency in {name}, median error of {LATENCY_SAMPLE}, parts timed {when}"
            yield Figure(what, f"{error:.1f}%", "", at_most(error, 15, "%"))
