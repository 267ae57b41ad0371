"""The predictor on many candidates."""

from collections.abc import Iterator
from random import Random

from experiments.bench.timing import Figure, at_most, timings, whole_command
from vitlab.benchmarks.space_files import load_space
from vitlab.spaces.costs import count_params
from vitlab.tasks.inputs.predictors import make_predictor

LABELS, CANDIDATES = 50, 100_000


def figures() -> Iterator[Figure]:
    space, rng = load_space("autoformer_base"), Random(0)
    archs = [space.draw(rng) for _ in range(LABELS + CANDIDATES)]

    def rank() -> None:
        posterior = make_predictor(archs).fit(range(LABELS), [count_params(arch) for arch in archs[:LABELS]])
        posterior.interval()
        posterior.mean.argsort()

    (seconds,) = timings(rank, 1)
    what = f"Fitting {LABELS} labels and ranking {CANDIDATES:,} of AutoFormer-Base"
    yield Figure(what, f"{seconds:.1f} s", "", at_most(seconds, 10, " s"))
    sample = "benchmark=micro", f"benchmark.limit={LABELS}", f"predict.sample={CANDIDATES}"
    with whole_command("+experiment=predict", *sample) as run:
        yield Figure(f"The whole command, on {run.metrics['candidates']:,} of micro", f"{run.seconds:.1f} s")
