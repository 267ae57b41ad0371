"""The `README.md` of a model's folder, in the Hugging Face hub's form."""

import json
import re
from pathlib import PurePath

import timm
import yaml

from vitlab.models.model_spec import ModelSpec, size_in_words
from vitlab.models.portable.folder import Folder
from vitlab.storage.locations import user_path

_LISTED_CLASSES = 50
_OPEN = """\
image = ImageOps.exif_transpose(Image.open("photo.jpg")).convert("{mode}")
"""
_TIMM = """\
import timm
from PIL import Image, ImageOps

model = timm.create_model("local-dir:FOLDER", pretrained=True).eval()
transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
{open}outputs = model(transform(image)[None])[0]
"""
_TIMM_LABEL = """\
print(model.pretrained_cfg["label_names"][outputs.argmax()], outputs.softmax(0).max().item())
"""
_TRANSFORMERS = """\
import numpy as np
from PIL import Image, ImageOps
from transformers import AutoImageProcessor, {model}

model = {model}.from_pretrained("FOLDER")
processor = AutoImageProcessor.from_pretrained("FOLDER")
{open}outputs = model(**processor(np.atleast_3d(image))).{output}[0]
"""
_TRANSFORMERS_LABEL = """\
print(model.config.id2label[outputs.argmax().item()], outputs.softmax(0).max().item())
"""


def model_card(spec: ModelSpec, folder: Folder, params: int) -> str:
    steps, backbone = spec.preprocessing, _backbone(spec)
    task = "image-classification" if spec.num_classes else "image-feature-extraction"
    front = {"library_name": folder.library.lower(), "pipeline_tag": task, "tags": [task, "vitlab"]}
    front["license"] = spec.licence or "unknown"
    if backbone and "/" in backbone:
        front["base_model"] = backbone
    facts = {
        "Weights": "trained" if spec.trained else "untrained",
        "Backbone": _as_text(backbone or "none"),
        "Licence of the backbone": _as_text(spec.licence or "not recorded"),
        "Parameters": f"{params:,}",
        "Input": f"{size_in_words(steps.img_size)}, {'RGB' if len(steps.mean) == 3 else 'grey'}",
        "Resizing": f"{steps.interpolation}, crop mode {steps.crop_mode}, crop {steps.crop_pct:.4g}",
        "Mean; deviation": "; ".join(", ".join(f"{v:.4g}" for v in own) for own in (steps.mean, steps.std)),
    }
    if spec.num_classes:
        facts["Temperature"] = f"{spec.temperature:.4g}, already in the head's weights"
    if spec.bit_depth:
        facts["16-bit files"] = f"shift their values right by {spec.bit_depth - 8} bits first"
    parts = [
        f"---\n{yaml.safe_dump(front, sort_keys=False)}---",
        f"# Image {'classifier' if spec.num_classes else 'encoder'} for {folder.library}",
        "Exported by vitlab; it runs without it. Read the backbone's licence before you share these weights.",
        "\n".join(["| | |", "|---|---|", *(f"| {name} | {value} |" for name, value in facts.items())]),
        *folder.notes,
        f"## Use\n\n`pip install {'timm' if folder.library == 'timm' else 'transformers timm'}`, then:",
        f"```python\n{_usage(spec, folder.library)}```",
    ]
    if spec.classes:
        # Indented, so that no name is read as Markdown or HTML.
        names = [f"    {json.dumps(name, ensure_ascii=False)}" for name in spec.classes[:_LISTED_CLASSES]]
        parts += [f"## Classes\n\n`config.json` has all {len(spec.classes):,}, in the order of the logits."]
        parts += ["\n".join(names)]
    return "\n\n".join(parts) + "\n"


def _backbone(spec: ModelSpec) -> str | None:
    """Return the hub name of the weights that it began with, or of a local file only the last part."""
    name = spec.origin or spec.timm_name or getattr(getattr(spec.arch, "backbone", None), "name", None)
    if name is None:
        return None
    if timm.is_model(registered := name.removeprefix("timm/")):
        return f"timm/{registered}" if "." in registered else registered
    is_on_hub = re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) and not user_path(name).exists()
    return name if is_on_hub else PurePath(name).name


def _as_text(value: str) -> str:
    return "`{}`".format(re.sub(r"[`|\s]", " ", value))


def _usage(spec: ModelSpec, library: str) -> str:
    opening = _OPEN.format(mode="RGB" if len(spec.preprocessing.mean) == 3 else "L")
    if library == "timm":
        return _TIMM.format(open=opening) + (_TIMM_LABEL if spec.num_classes else "")
    if not spec.num_classes:
        return _TRANSFORMERS.format(open=opening, model="AutoModel", output="pooler_output")
    classifying = _TRANSFORMERS.format(open=opening, model="AutoModelForImageClassification", output="logits")
    return classifying + _TRANSFORMERS_LABEL
