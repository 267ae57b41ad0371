"""Latency as the user will meet it: of the exported model, in the chosen runtime."""

import torch
from torch import nn

from vitlab.config.schema import Config
from vitlab.data.notes import counted
from vitlab.models.classifier import Classifier, from_spec
from vitlab.models.exporting import onnx_model
from vitlab.models.model_spec import ModelSpec, Preprocessing
from vitlab.models.pretrained.latency import LatencyModel
from vitlab.models.runtimes import OnnxNetwork, milliseconds
from vitlab.spaces.architecture import Architecture, input_shape
from vitlab.spaces.pretrained.architecture import PretrainedArch
from vitlab.spaces.pretrained.space import Genes, PretrainedSpace


class Timer:
    def __init__(self, config: Config, device: torch.device) -> None:
        self.runtime, self.batch_size = config.tailor.runtime, config.search.latency_batch_size
        # Several threads wait for each other, and on a shared machine their time varies twofold.
        self.threads = config.search.latency_threads or 1
        self.device = torch.device("cpu") if self.runtime == "onnx" else device

    def __str__(self) -> str:
        runtime = "ONNX Runtime" if self.runtime == "onnx" else "torch"
        where = counted(self.threads, "CPU thread") if self.device.type == "cpu" else "the GPU"
        return f"{runtime} on {where}, at batch size {self.batch_size}"

    def runnable(self, model: Classifier) -> nn.Module:
        if self.runtime == "onnx":
            return OnnxNetwork(onnx_model(model), self.threads)
        return model.network.to(self.device).eval()

    def of_network(self, network: nn.Module, shape: tuple[int, int, int]) -> float:
        images = torch.randn(self.batch_size, *shape, generator=torch.Generator().manual_seed(0))
        return milliseconds(network, images.to(self.device), self.threads)

    def of_model(self, model: Classifier) -> float:
        return self.of_network(self.runnable(model), model.spec.preprocessing.input_shape)

    def of_arch(self, arch: Architecture) -> float:
        """With drawn weights, which take as long as trained ones."""
        shape = input_shape(arch)
        steps = Preprocessing(shape[1:], (0,) * shape[0], (1,) * shape[0])
        spec = ModelSpec(arch=arch, num_classes=arch.geometry.num_classes, preprocessing=steps)
        return self.of_model(from_spec(spec))


def cheapest(space: PretrainedSpace) -> PretrainedArch:
    return min(
        (arch for arch in space.extremes() if arch.merge == 0 or 0 not in space.merge),
        key=lambda arch: arch.macs,
    )


def first_timings(
    space: PretrainedSpace, timer: Timer, smallest_ms: float, limit: float
) -> dict[PretrainedArch, float]:
    """Time a few unlike members, each chosen near `limit` by the timings before it."""
    timed = {cheapest(space): smallest_ms}
    wholes = sorted(space.wholes, key=lambda whole: whole.backbone.width)
    narrow, wide = wholes[0], wholes[len(wholes) // 2]
    # Winners are often deep and merge, and only such networks show what a block and a merge cost.
    for whole, share, merge in (
        (narrow, 1 / 2, 0),
        (wide, 1 / 3, 0),
        (narrow, 1, 0),
        (narrow, 1, max(space.merge)),
    ):
        genes = Genes(
            whole, 0, round(share * whole.depth), "both", (), merge, merge_from=min(space.merge_from)
        )
        members = [space.build(genes._replace(size=size)) for size in space.sizes(whole)]
        if len(timed) == 1:  # one timing cannot tell overhead from arithmetic
            arch = members[len(members) // 3]
        else:
            predicted = LatencyModel(timed)
            arch = min(members, key=lambda member: abs(predicted(member) - limit))
        if arch not in timed:
            timed[arch] = timer.of_arch(arch)
    return timed
