"""An exported model as it runs in ONNX Runtime or in torch, and how long it takes there."""

import tempfile
import time
from pathlib import Path
from statistics import median

import torch
from torch import Tensor, nn

from vitlab.models.exporting import quietly

WARM_UP_SECONDS, TIMED_SECONDS, FEWEST_CALLS = 0.3, 1.5, 10


class OnnxNetwork(nn.Module):
    """Runs a graph on the CPU, whatever device its input is on."""

    def __init__(self, graph: bytes, threads: int) -> None:
        import onnxruntime

        super().__init__()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        self.session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])

    def forward(self, images: Tensor) -> Tensor:
        return torch.from_numpy(self.session.run(None, {"images": images.cpu().contiguous().numpy()})[0])


def with_int8_weights(graph: bytes) -> bytes:
    """Return the graph with dynamically quantised linear layers."""
    from onnxruntime.quantization import quantize_dynamic

    with tempfile.TemporaryDirectory() as folder, quietly():
        (source := Path(folder, "float.onnx")).write_bytes(graph)
        quantize_dynamic(source, target := Path(folder, "int8.onnx"), ["MatMul"], per_channel=True)
        return target.read_bytes()


@torch.inference_mode()
def milliseconds(network: nn.Module, images: Tensor, threads: int) -> float:
    """Return the median time of a call on `images`, from its start until the result is on the CPU."""

    def calls(seconds: float, fewest: int) -> list[float]:
        times: list[float] = []
        while len(times) < fewest or sum(times) < seconds:
            start = time.perf_counter()
            network(images).cpu()
            times.append(time.perf_counter() - start)
        return times

    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        calls(WARM_UP_SECONDS, 2)
        return 1000 * median(calls(TIMED_SECONDS, FEWEST_CALLS))
    finally:
        torch.set_num_threads(before)
