"""Every proxy's scores on the device: against the CPU's, and against a second run there."""

from collections.abc import Callable, Iterator
from functools import partial
from random import Random

from experiments.gpu_check.checks import Check, compared, crashed
from experiments.gpu_check.running import device_context
from vitlab.benchmarks.space_files import load_space
from vitlab.data.source import Source
from vitlab.proxies.baselines.catalogue import BASELINES, Baseline
from vitlab.proxies.baselines.inputs import baseline_inputs
from vitlab.proxies.baselines.scorer import BaselineScorer
from vitlab.proxies.feature_proxy import FeatureProxy
from vitlab.proxies.forward import ForwardScorer
from vitlab.proxies.scorer import Scorer
from vitlab.spaces.architecture import Architecture

# A histogram's bins, and the minimum eigenvalue's choice of variables, can flip on rounding.
FEATURE_LIMITS = {
    FeatureProxy(): 1e-5,
    FeatureProxy(axis="embedding", u=8): 1e-5,
    FeatureProxy(estimator="histogram"): 1e-3,
    FeatureProxy("min_eigen", u=8): 1e-2,
}


def _sample(space: str) -> list[Architecture]:
    rng = Random(0)
    return [load_space(space).draw(rng) for _ in range(3)]


def _checked(
    what: str, make: Callable[[], Scorer], archs: list[Architecture], device: str, limit: float
) -> Check:
    def scores(on: str) -> dict[Architecture, float]:
        return dict(zip(archs, make()(archs, on), strict=True))

    try:
        on_cpu = scores("cpu")
        with device_context(device) as simulation:
            first, second = (scores("cpu" if device == "cpu" else "cuda") for _ in range(2))
    except Exception as error:  # the other proxies still have something to tell
        return crashed(what, error)
    check = compared(what, on_cpu, first, limit)
    faults = [] if first == second else ["a second run gives other scores"]
    if simulation:  # its arithmetic is the CPU's, so it can only tell what would differ on a GPU
        faults += [f"it uses {cause}" for cause in ("unordered sums", "TF32") if simulation.seen[cause]]
    return check._replace(faults=[*check.faults, *faults])


def score_checks(device: str) -> Iterator[Check]:
    for space in ("autoformer_tiny", "pit") if device == "cuda" else ("micro",):
        for proxy, limit in FEATURE_LIMITS.items():
            yield _checked(f"{space}, {proxy}", partial(ForwardScorer, proxy), _sample(space), device, limit)
    archs = _sample("micro")
    for name, rival in BASELINES.items():
        if isinstance(rival, Baseline):
            probe = baseline_inputs(rival, Source("shapes"), count=4, size=archs[0].geometry.img_size, seed=0)
            make = partial(BaselineScorer, rival, probe.images, probe.labels)
            yield _checked(f"micro, {name}", make, archs, device, 1e-2 if name == "zico" else 1e-3)
