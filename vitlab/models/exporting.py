"""A classifier in the formats that other programs read: safetensors with a config, and ONNX."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import save

from vitlab.errors import VitlabError, first_line
from vitlab.models.checkpoints import plain_tensors
from vitlab.models.classifier import Classifier
from vitlab.models.weight_files import METADATA_KEY, header
from vitlab.storage.atomic import write_bytes, write_json

OPSET = 18
TOLERANCE = 1e-4
TRACED_BATCH, CHECKED_BATCHES = 2, (1, 3)
MAX_ONNX_BYTES = 2**31  # protobuf's limit for one file
_WITHOUT = "export.onnx=false writes the safetensors alone"


class Agreement(NamedTuple):
    difference: float  # the largest absolute one between ONNX Runtime's outputs and PyTorch's
    largest: float  # of PyTorch's outputs, in magnitude


def require_onnx(otherwise: str = _WITHOUT) -> None:
    """Refuse to go on without ONNX's optional packages. `otherwise` says how to do without them."""
    if missing := [name for name in ("onnx", "onnxscript", "onnxruntime") if find_spec(name) is None]:
        raise VitlabError(
            f"ONNX needs {', '.join(missing)}; "
            f"install vitlab's extra (pip install -e '.[onnx]'); or {otherwise}"
        )


def write_safetensors(folder: Path, classifier: Classifier) -> list[Path]:
    """Write the weights and the config. The weights hold a copy of it, so that they load alone."""
    config, paths = header(classifier.spec), [folder / "model.safetensors", folder / "config.json"]
    metadata = {"format": "pt", METADATA_KEY: json.dumps(config)}
    write_bytes(paths[0], save(plain_tensors(classifier), metadata))
    write_json(paths[1], config)
    return paths


def write_onnx(path: Path, classifier: Classifier, seed: int = 0) -> Agreement:
    """Write the graph only if ONNX Runtime, running it, agrees with PyTorch."""
    require_onnx()
    model = onnx_model(classifier)
    agreement = compare_onnx(model, classifier, seed)
    # Rounding grows with the outputs, so only a difference that is large beside them shows a wrong graph.
    if not agreement.difference <= TOLERANCE * max(1, agreement.largest):
        raise VitlabError(
            f"{path}: was not written, as ONNX Runtime's outputs differ from PyTorch's by "
            f"{agreement.difference:.1e}, not at most {TOLERANCE:.0e}; {_WITHOUT}"
        )
    write_bytes(path, model)
    return agreement


def onnx_model(classifier: Classifier) -> bytes:
    """Return a graph from `images` [batch, 3, size, size] to `logits`, or without a head `features`."""
    network, spec = classifier.network.eval(), classifier.spec
    if sum(tensor.nbytes for tensor in network.state_dict().values()) >= MAX_ONNX_BYTES:
        raise VitlabError(f"{spec.title}: its weights exceed the 2 GiB that one ONNX file holds; {_WITHOUT}")
    size = spec.preprocessing.img_size
    try:
        with quietly(), torch.no_grad():  # a mask that needs a gradient would change the attention kernel
            program = torch.onnx.export(
                network,
                (torch.zeros(TRACED_BATCH, 3, size, size),),
                input_names=["images"],
                output_names=["logits" if spec.num_classes else "features"],
                dynamic_shapes=({0: "batch"},),
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = first_line(error.__cause__ or error)
        raise VitlabError(f"{spec.title}: PyTorch cannot export it to ONNX ({cause}); {_WITHOUT}") from error
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of the machine that exported
    program.model.metadata_props[METADATA_KEY] = json.dumps(header(spec))
    return bytes(program.model_proto.SerializeToString())


@torch.no_grad()
def compare_onnx(model: bytes, classifier: Classifier, seed: int) -> Agreement:
    """Compare ONNX Runtime with PyTorch on Gaussian images, in batches of sizes that were not traced."""
    import onnxruntime

    options, size = onnxruntime.SessionOptions(), classifier.spec.preprocessing.img_size
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
    generator = torch.Generator().manual_seed(seed)
    batches = [torch.randn(count, 3, size, size, generator=generator) for count in CHECKED_BATCHES]
    expected = torch.cat([classifier.network(images) for images in batches])
    try:
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        found = torch.cat([torch.from_numpy(session.run(None, {"images": x.numpy()})[0]) for x in batches])
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        title = classifier.spec.title
        raise VitlabError(f"{title}: ONNX Runtime cannot run its graph ({error}); {_WITHOUT}") from error
    differences = (found - expected).abs().flatten(1).amax(1).sort().values
    if getattr(classifier.network, "ranks_tokens", False):
        differences = differences[
            :-1
        ]  # rounding may break a near tie otherwise, and so change one image's output
    return Agreement(float(differences[-1]), float(expected.abs().max()))


@contextmanager
def quietly() -> Iterator[None]:
    """Silence the exporter, which reports on its own internals through several loggers."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
