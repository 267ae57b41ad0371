"""A classifier as single files that other programs read: safetensors, ONNX and `torch.export`."""

import io
import json
from importlib.util import find_spec
from pathlib import Path

import torch
from safetensors.torch import save
from torch import Tensor, nn

from vitlab.errors import VitlabError, first_line
from vitlab.models.checkpoints import plain_tensors
from vitlab.models.classifier import Classifier
from vitlab.models.export_check import Agreement, compare
from vitlab.models.pixel_input import PixelNetwork, plain_pixels
from vitlab.models.runtimes import PIXELS, OnnxNetwork, quietly
from vitlab.models.weight_files import METADATA_KEY, header
from vitlab.storage.atomic import write_bytes, write_json

OPSET = 18
TRACED_BATCH = 2
MAX_ONNX_BYTES = 2**31  # protobuf's limit for one file
WEIGHTS_ALONE = "export.format=vitlab export.onnx=false writes the safetensors alone"


def require_onnx(otherwise: str = WEIGHTS_ALONE) -> None:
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


def write_onnx(path: Path, classifier: Classifier, seed: int = 0, *, pixels: bool = False) -> Agreement:
    """Write the graph only if ONNX Runtime, running it, agrees with PyTorch."""
    require_onnx()
    graph = onnx_model(classifier, pixels=pixels)
    try:
        agreement = compare(OnnxNetwork(graph, torch.get_num_threads()), classifier, seed)
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        title = classifier.spec.title
        raise VitlabError(f"{title}: ONNX Runtime cannot run its graph ({error}); {WEIGHTS_ALONE}") from error
    agreement.require(str(path), WEIGHTS_ALONE)
    write_bytes(path, graph)
    return agreement


def onnx_model(classifier: Classifier, *, pixels: bool = False) -> bytes:
    """Return a graph from normalised `images`, or with `pixels` that of a `PixelNetwork`."""
    spec, (network, example) = classifier.spec, _to_trace(classifier, pixels)
    if sum(tensor.nbytes for tensor in network.state_dict().values()) >= MAX_ONNX_BYTES:
        raise VitlabError(
            f"{spec.title}: its weights exceed the 2 GiB that one ONNX file holds; {WEIGHTS_ALONE}"
        )
    outputs = ["logits", "probabilities"] if pixels else ["logits"]
    try:
        with quietly(), torch.no_grad():  # a mask that needs a gradient would change the attention kernel
            program = torch.onnx.export(
                network,
                (example,),
                input_names=[PIXELS if pixels else "images"],
                output_names=outputs if spec.num_classes else ["features"],
                dynamic_shapes=({0: "batch"},),
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = first_line(error.__cause__ or error)
        raise VitlabError(
            f"{spec.title}: PyTorch cannot export it to ONNX ({cause}); {WEIGHTS_ALONE}"
        ) from error
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of the machine that exported
    program.model.metadata_props[METADATA_KEY] = json.dumps(header(spec))
    return bytes(program.model_proto.SerializeToString())


def write_program(path: Path, classifier: Classifier, seed: int = 0, *, pixels: bool = False) -> Agreement:
    """Write a `torch.export` program, only if it agrees with the model once it is read back."""
    spec, (network, example), file = classifier.spec, _to_trace(classifier, pixels), io.BytesIO()
    try:
        with quietly(), torch.no_grad():
            program = torch.export.export(
                network, (example,), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},)
            )
            for node in program.graph.nodes:
                node.meta.pop("stack_trace", None)
            torch.export.save(program, file, extra_files={METADATA_KEY: json.dumps(header(spec))})
            stored = torch.export.load(io.BytesIO(file.getvalue())).module()

        def run(images: Tensor) -> Tensor:
            return stored(plain_pixels(images, spec.preprocessing))[0] if pixels else stored(images)

        agreement = compare(run, classifier, seed)
    except Exception as error:  # the tracer's errors share no narrower base
        raise VitlabError(
            f"{spec.title}: torch.export cannot trace it ({first_line(error)}); {WEIGHTS_ALONE}"
        ) from error
    agreement.require(str(path), WEIGHTS_ALONE)
    write_bytes(path, file.getvalue())
    return agreement


def _to_trace(classifier: Classifier, pixels: bool) -> tuple[nn.Module, Tensor]:
    """Return the module and an example of its input."""
    steps = classifier.spec.preprocessing
    images = torch.zeros(TRACED_BATCH, *steps.input_shape)
    if pixels:
        return PixelNetwork(classifier).eval(), plain_pixels(images, steps).contiguous()
    return classifier.network.eval(), images
