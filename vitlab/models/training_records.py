"""Reading the model's name and preprocessing from what a training script saved with its weights."""

from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from vitlab.errors import VitlabError
from vitlab.models.model_spec import UNCROPPED_SIZE, Preprocessing, Size, for_each_channel, sides
from vitlab.storage.documents import read_document

ARGUMENTS_FILE = "args.yaml"  # timm's script writes it beside its checkpoints
IMAGENET = {"mean": Preprocessing.mean, "std": Preprocessing.std}
_SECTIONS = (
    *("args", "hyper_parameters", "datamodule_hyper_parameters", "hparams", "config", "cfg"),
    *("data_config", "data", "dataset", "model"),
)
_MAX_NESTING = 3
_MODEL_KEYS = ("model", "model_name", "arch", "architecture", "backbone", "backbone_name")
_PREPROCESSING_KEYS = {
    "img_size": ("input_size", "img_size", "image_size"),  # in timm, input_size overrides img_size
    "mean": ("mean", "image_mean", "img_mean", "norm_mean"),
    "std": ("std", "image_std", "img_std", "norm_std"),
    "crop_pct": ("crop_pct", "eval_crop_ratio"),
    "interpolation": ("interpolation",),
    "crop_mode": ("crop_mode",),
}
# Arguments of DeiT's script and of its descendants (AutoFormer, MAE, DINO, BEiT, ConvNeXt), not of timm's.
_DEIT_KEYS = {
    *("eval_crop_ratio", "inat_category", "change_qkv", "blr", "imagenet_default_mean_and_std"),
    "warmup_teacher_temp",
}
_CLASS_KEYS = ("class_to_idx", "label2id", "idx_to_class", "id2label", "class_names", "classes")


class TrainingRecord(NamedTuple):
    """A training script's settings, under the script's own names. It is empty for a bare state dict."""

    arguments: Mapping[str, Any] = {}
    source: str = "the checkpoint"

    @property
    def model_names(self) -> list[str]:
        return [name for key in _MODEL_KEYS if isinstance(name := self.arguments.get(key), str) and name]

    @property
    def is_from_timm(self) -> bool:
        """Whether a blank setting stands for that of the named model's default weights, as in timm."""
        return {"model", "mean", "std", "crop_pct"} <= self.arguments.keys()

    @property
    def model_kwargs(self) -> dict[str, Any]:
        """Return the arguments of `timm.create_model` that change the outputs.

        They often leave the tensors the same.
        """
        stated = self.arguments.get("model_kwargs")
        kwargs = dict(stated) if isinstance(stated, Mapping) else {}
        pooling = self.arguments.get("gp") or self.arguments.get("global_pool")
        if isinstance(pooling, str):
            kwargs["global_pool"] = pooling
        elif self.arguments.get("global_pool") is True:  # MAE's flag
            kwargs["global_pool"] = "avg"
        if self.arguments.get("bn_eps") is not None:
            kwargs["bn_eps"] = self.arguments["bn_eps"]
        return kwargs

    def class_names(self, count: int) -> tuple[str, ...] | None:
        """Return the recorded names of `count` classes, in the order of the logits."""
        for stated in map(self.arguments.get, _CLASS_KEYS):
            names = stated
            if isinstance(stated, list | tuple) and list(stated) != list(range(count)):  # or they name none
                names = dict(enumerate(map(str, stated)))
            if isinstance(names, Mapping) and len(names) == count:
                if all(isinstance(value, int) for value in names.values()):  # from name to index
                    names = {index: name for name, index in names.items()}
                ordered = tuple(names.get(index, names.get(str(index))) for index in range(count))
                if all(isinstance(name, str) for name in ordered):
                    return tuple(map(str, ordered))
        return None

    def preprocessing(self) -> dict[str, Any]:
        """Return the fields of `Preprocessing` that the record settles."""
        arguments = {**self.model_kwargs, **{k: v for k, v in self.arguments.items() if v is not None}}
        found: dict[str, Any] = {}
        for name, keys in _PREPROCESSING_KEYS.items():
            if key := next((key for key in keys if arguments.get(key) not in (None, "")), None):
                try:
                    found[name] = _READERS[name](arguments[key])
                except (TypeError, ValueError) as error:
                    raise VitlabError(
                        f"{self.source} records {key}={arguments[key]!r}, which vitlab cannot use: {error}"
                    ) from error
        if not self.is_from_timm and ("mean" in found) != ("std" in found):
            # One without the other is some other setting, such as the deviation of initial weights.
            found = {name: value for name, value in found.items() if name not in ("mean", "std")}
        if min(found.get("std", [0])) > 1 and max(found.get("mean", [0])) > 1:  # for pixels from 0 to 255
            found |= {name: tuple(value / 255 for value in found[name]) for name in ("mean", "std")}
        if _DEIT_KEYS & self.arguments.keys():
            return _fixed_by_deit(self.arguments, found.get("img_size")) | found
        return found


def _fixed_by_deit(arguments: Mapping[str, Any], size: Size | None) -> dict[str, Any]:
    """Return the settings that DeiT's script and its descendants have in their code."""
    fixed: dict[str, Any] = {**IMAGENET, "interpolation": "bicubic", "crop_mode": "center"}
    if arguments.get("imagenet_default_mean_and_std") is False:
        fixed |= {"mean": (0.5,) * 3, "std": (0.5,) * 3}
    if size is not None:
        size = min(sides(size))
        is_large_for_mae = "blr" in arguments and size > 224
        is_large_for_beit = "imagenet_default_mean_and_std" in arguments and size >= 384
        is_uncropped = size <= UNCROPPED_SIZE or is_large_for_mae or is_large_for_beit
        fixed["crop_pct"] = 1.0 if is_uncropped else 0.875
    return fixed


def _size(size: Any) -> Size:
    if not isinstance(size, list | tuple):
        return int(size)
    *channels, height, width = size
    if channels not in ([], [1], [3]):
        raise ValueError("it takes only RGB or grey images")
    return int(height) if height == width else (int(height), int(width))


def _per_channel(values: Any) -> tuple[float, ...]:
    return tuple(map(float, for_each_channel(values)))


_READERS: dict[str, Any] = {
    "img_size": _size,
    "mean": _per_channel,
    "std": _per_channel,
    "crop_pct": float,
    "interpolation": str,
    "crop_mode": str,
}


def _flattened(section: Any, depth: int = 0) -> dict[str, Any]:
    """Return the plain values in `section` and in the sections within it. The outer ones win."""
    section = vars(section) if isinstance(section, Namespace) else section
    if not isinstance(section, Mapping) or depth > _MAX_NESTING:
        return {}
    values = {key: value for key, value in section.items() if key not in _SECTIONS or isinstance(value, str)}
    for name in _SECTIONS:
        values = _flattened(section.get(name), depth + 1) | values
    return values


def read_training_record(content: Any, path: Path) -> TrainingRecord:
    """Return the settings in the checkpoint `content`, or else those in the args.yaml beside `path`."""
    if not isinstance(content, Mapping):
        return TrainingRecord()
    values = {key: _listed(value) for key, value in _flattened(content).items()}
    arguments = {key: value for key, value in values.items() if _is_plain(value)}
    record, beside = TrainingRecord(arguments), path.with_name(ARGUMENTS_FILE)
    if "args" in content or not beside.is_file():
        return record
    outside = TrainingRecord(_flattened(read_document(beside)) | arguments, ARGUMENTS_FILE)
    # Other programs write files of this name too, and a folder may hold the checkpoints of several models.
    return outside if outside.is_from_timm and len(set(outside.model_names)) == 1 else record


def _listed(value: Any) -> Any:
    """Return a tensor with a value for each channel as a list, and anything else as it is."""
    return value.flatten().tolist() if isinstance(value, Tensor) and value.numel() == 3 else value


def _is_plain(value: Any) -> bool:
    """Return whether `value` is a setting, rather than tensors."""
    if isinstance(value, Mapping | list | tuple):
        return all(map(_is_plain, value.values() if isinstance(value, Mapping) else value))
    return value is None or isinstance(value, str | int | float)
