"""A model from an ONNX file that vitlab exported."""

import json
from pathlib import Path

import torch

from vitlab.errors import VitlabError, first_line
from vitlab.models.classifier import Classifier
from vitlab.models.runtimes import OnnxNetwork
from vitlab.models.weight_files import METADATA_KEY, stated_spec
from vitlab.storage.places import located


def is_onnx(path: str | Path | None) -> bool:
    return str(path).lower().endswith(".onnx")


def read_onnx(path: Path) -> Classifier:
    """Return the graph, which runs on the CPU, with the description that the export stored in it."""
    with located(path):
        try:
            network = OnnxNetwork(path.read_bytes(), torch.get_num_threads())
            stated = json.loads(network.session.get_modelmeta().custom_metadata_map.get(METADATA_KEY, "{}"))
        except ImportError as error:
            raise VitlabError(
                "needs onnxruntime; install vitlab's extra (pip install -e '.[onnx]')"
            ) from error
        except OSError as error:
            raise VitlabError(f"cannot be read: {error.strerror}") from error
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise VitlabError(f"is cut short, damaged, or no ONNX file ({first_line(error)})") from error
        if (spec := stated_spec(stated)) is None:
            raise VitlabError(
                "was not exported by vitlab, so its classes and preprocessing are unknown; "
                "give the checkpoint that it was made from"
            )
    return Classifier(network.eval(), spec, (f"Loaded {spec.title} from {path}, for ONNX Runtime.",))
