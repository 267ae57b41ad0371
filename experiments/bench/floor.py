"""The floor of scoring: the table's matrix products at the fastest float32 rate that torch reaches."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from experiments.bench.timing import timings
from vitlab.models.autoformer.modules import sublayer_path
from vitlab.models.products import onednn_linear
from vitlab.models.sublayers import Sublayer
from vitlab.spaces.autoformer.architecture import HEAD_WIDTH, AutoFormerArch

SIDES, REPEATS = (1024, 2048), 5


def tree_flop(archs: Iterable[AutoFormerArch]) -> int:
    """Count the products of plain blocks. Networks that begin alike share that part."""
    nodes = {}
    for arch in archs:
        path, tokens = sublayer_path(arch), arch.grids[0] ** 2 + 1
        nodes |= {path[: at + 1]: _flop(own, tokens) for at, own in enumerate(path) if own.is_in_block}
    return sum(nodes.values())


def _flop(sublayer: Sublayer, tokens: int) -> int:
    if sublayer.kind == "mlp":
        return 4 * tokens * sublayer.width * sublayer.size
    return 4 * tokens * HEAD_WIDTH * sublayer.size * (2 * sublayer.width + tokens)


def _products(matrix: Tensor) -> dict[str, Callable[[], Tensor]]:
    found = {"a @ b": partial(torch.matmul, matrix, matrix), "F.linear": partial(F.linear, matrix, matrix)}
    if torch.backends.mkldnn.is_available():
        own = matrix.to_mkldnn()  # no conversion is timed
        found["oneDNN's linear layer"] = partial(F.linear, own, own)
        found["oneDNN's convolution"] = partial(onednn_linear, matrix, matrix)
    return found


def _each_core(pool: ThreadPoolExecutor, cores: int, product: Callable[[], Tensor]) -> None:
    for started in [pool.submit(product) for _ in range(cores)]:
        started.result()


def product_rates() -> dict[str, float]:
    """Return each product's best FLOP a second: split over the cores, or with one product for each core."""
    cores, rates = torch.get_num_threads(), {}
    for side in SIDES:
        for name, product in _products(torch.randn(side, side)).items():
            seconds = min(timings(product, REPEATS))
            torch.set_num_threads(1)
            with ThreadPoolExecutor(cores) as pool:
                seconds = min(
                    seconds, min(timings(partial(_each_core, pool, cores, product), REPEATS)) / cores
                )
            torch.set_num_threads(cores)
            rates[name] = max(rates.get(name, 0), 2 * side**3 / seconds)
    return rates
