"""An exported model as it runs in ONNX Runtime or in torch, and how long it takes there."""

import json
import logging
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import torch
from torch import Tensor, nn

from vitlab.models.clock import call_milliseconds
from vitlab.models.model_spec import ModelSpec
from vitlab.models.pixel_input import plain_pixels
from vitlab.models.weight_files import METADATA_KEY

PIXELS = "pixels"  # the input of a graph that normalises for itself
WARM_UP_SECONDS, TIMED_SECONDS, FEWEST_CALLS = 0.3, 1.5, 10


class OnnxNetwork(nn.Module):
    """Runs a graph on the CPU. It takes normalised images on any device, even if the graph takes pixels."""

    def __init__(self, graph: bytes, threads: int) -> None:
        import onnxruntime

        super().__init__()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        self.session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        self._input, self._pixel_steps = self.session.get_inputs()[0].name, None
        if self._input == PIXELS:
            stated = json.loads(self.session.get_modelmeta().custom_metadata_map[METADATA_KEY])
            self._pixel_steps = ModelSpec.from_primitives(stated["spec"]).preprocessing

    def forward(self, images: Tensor) -> Tensor:
        inputs = plain_pixels(images, self._pixel_steps) if self._pixel_steps else images
        return torch.from_numpy(self.session.run(None, {self._input: inputs.cpu().contiguous().numpy()})[0])


@contextmanager
def quietly() -> Iterator[None]:
    """Silence the exporters, which report on their own internals through several loggers."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)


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
        while len(times) < fewest or sum(times) < 1000 * seconds:
            times.append(call_milliseconds(lambda: network(images).cpu(), images.device))
        return times

    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        calls(WARM_UP_SECONDS, 2)
        return median(calls(TIMED_SECONDS, FEWEST_CALLS))
    finally:
        torch.set_num_threads(before)
