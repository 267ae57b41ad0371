"""The winner's files, and the one pass of the test images through what was exported."""

from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from vitlab.data.evaluation import eval_loader
from vitlab.data.imageset import ImageSet
from vitlab.errors import first_line
from vitlab.models.checkpoints import CHECKPOINT_NAME, load_checkpoint, save_checkpoint
from vitlab.models.classifier import Classifier
from vitlab.models.device_memory import BatchLimit
from vitlab.models.exporting import write_onnx, write_safetensors
from vitlab.models.model_spec import Preprocessing
from vitlab.models.runtimes import OnnxNetwork, with_int8_weights
from vitlab.runtime.allocator import hand_back_freed_memory
from vitlab.storage.atomic import write_bytes
from vitlab.tasks.tailor.timing import Timer
from vitlab.tasks.tailor.tuner import Tuner, validation_figures

ONNX_NAME, INT8_NAME = "model.onnx", "model.int8.onnx"
INT8_TIME = 0.85  # int8 must take at most this share of the time
INT8_LOSS = 1.05  # and have at most this multiple of the validation loss


class Exported(NamedTuple):
    network: nn.Module  # read back from its file
    milliseconds: float


def export(model: Classifier, folder: Path, timer: Timer, seed: int) -> Exported:
    """Write the model's files to `folder`, and time the one that the runtime reads."""
    hand_back_freed_memory()
    model.network.cpu()
    save_checkpoint(folder / CHECKPOINT_NAME, model)
    weights, _ = write_safetensors(folder, model)
    if timer.runtime == "onnx":
        write_onnx(folder / ONNX_NAME, model, seed)
        return _opened((folder / ONNX_NAME).read_bytes(), model, timer)
    network = timer.runnable(load_checkpoint(weights))
    return Exported(network, timer.of_network(network, model.spec.preprocessing.input_shape))


def _opened(graph: bytes, model: Classifier, timer: Timer) -> Exported:
    """The graph is timed on the timer's threads, and then measures accuracy on all of them."""
    milliseconds = timer.of_network(OnnxNetwork(graph, timer.threads), model.spec.preprocessing.input_shape)
    return Exported(OnnxNetwork(graph, torch.get_num_threads()), milliseconds)


def try_int8(
    model: Classifier, exported: Exported, folder: Path, timer: Timer, tuner: Tuner
) -> tuple[Exported | None, str]:
    """Return the quantised model if it pays, which is then written too, and a sentence on the outcome."""
    assert tuner.val
    steps = model.spec.preprocessing
    (folder / INT8_NAME).unlink(missing_ok=True)  # of a run that was stopped after this
    try:
        graph = with_int8_weights((folder / ONNX_NAME).read_bytes())
        network, milliseconds = _opened(graph, model, timer)
    except (
        Exception
    ) as error:  # ONNX Runtime's errors share no narrower base, and the model is whole without it
        return None, f"ONNX Runtime cannot quantise this model: {first_line(error)}"
    images = tuner.val.at(steps.img_size)
    (top1, loss), (own_top1, own_loss) = (
        validation_figures(logits_of(each, steps, images, timer.device), torch.tensor(images.labels))
        for each in (exported.network, network)
    )
    figures = f"{milliseconds:.2f} ms, and {own_top1:.1f}% on validation images against {top1:.1f}%"
    if milliseconds > INT8_TIME * exported.milliseconds or own_top1 < top1 or own_loss > INT8_LOSS * loss:
        return None, f"int8 does not pay: {figures}."
    write_bytes(folder / INT8_NAME, graph)
    return Exported(network, milliseconds), f"{INT8_NAME} takes {figures}."


@torch.no_grad()
def logits_of(network: nn.Module, steps: Preprocessing, images: ImageSet, device: torch.device) -> Tensor:
    """Return [images, classes], in 32 bits."""
    network, limit = network.to(device).eval(), BatchLimit()
    loader = eval_loader(images, **asdict(steps), batch_size=32, device=device)
    return torch.cat([limit.outputs(network, batch[0].to(device)).cpu() for batch in loader])
