"""All that is known about a model apart from its weights."""

import math
from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Self, get_args

from vitlab.errors import VitlabError, unknown_name
from vitlab.spaces.architecture import IMAGENET, MAX_IMAGE_SIZE, Architecture, whole_number
from vitlab.spaces.dialects import parse_architecture

INTERPOLATIONS = ("nearest", "bilinear", "bicubic", "box", "hamming", "lanczos")
CROP_MODES = ("center", "squash", "border")
FeedbackModes = Literal["both", "attention", "values"]
FEEDBACK_MODES = get_args(FeedbackModes)
MAX_FEEDBACK_CHANNELS = 4096
UNCROPPED_SIZE = 32  # as in AutoFormer, images this small cannot spare their border in evaluation


@dataclass(frozen=True)
class Preprocessing:
    """How an image becomes an input, in timm's terms. The defaults are AutoFormer's on ImageNet."""

    img_size: int = 224
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    crop_pct: float = 0.875
    interpolation: str = "bicubic"
    crop_mode: str = "center"  # squash resizes both sides, whatever the aspect ratio

    def __post_init__(self) -> None:
        object.__setattr__(self, "img_size", whole_number("img_size", self.img_size, MAX_IMAGE_SIZE))
        object.__setattr__(self, "crop_pct", float(self.crop_pct))
        for name in ("mean", "std"):
            values = tuple(map(float, getattr(self, name)))
            if len(values) != 3 or not all(map(math.isfinite, values)):
                raise VitlabError(f"{name} must be three numbers, for red, green and blue, not {values}")
            object.__setattr__(self, name, values)
        if min(self.std) <= 0 or not 0 < self.crop_pct <= 2:
            raise VitlabError(
                f"std must be above 0, and crop_pct above 0 and at most 2, not {self.std} and {self.crop_pct}"
            )
        for name, choices in (("interpolation", INTERPOLATIONS), ("crop_mode", CROP_MODES)):
            if getattr(self, name) not in choices:
                raise VitlabError(unknown_name(name, getattr(self, name), choices))


@dataclass(frozen=True)
class Feedback:
    """The token feedback of a calibrated model. Its layers are counted from 1."""

    layers: tuple[int, ...] = (3, 4, 5)
    channels: int = 64
    modes: str = "both"

    def __post_init__(self) -> None:
        layers = tuple(sorted(set(self.layers)))
        if not layers or not all(type(layer) is int and layer >= 1 for layer in layers):
            raise VitlabError(f"feedback layers must be whole numbers from 1, not {list(self.layers)}")
        if self.modes not in FEEDBACK_MODES:
            raise VitlabError(unknown_name("feedback modes", self.modes, FEEDBACK_MODES))
        object.__setattr__(self, "layers", layers)
        object.__setattr__(self, "channels", whole_number("channels", self.channels, MAX_FEEDBACK_CHANNELS))


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    """Enough to build the network again offline: `arch`, or else `timm_name` with `timm_kwargs`."""

    arch: Architecture | None = None
    timm_name: str | None = None
    timm_kwargs: Mapping[str, Any] = field(default_factory=dict)
    origin: str | None = None  # the hub name or folder, where `timm_name` does not say it
    num_classes: int  # 0: there is no head, and the network gives features
    classes: tuple[str, ...] | None = None  # in the order of the logits; None where they are unknown
    preprocessing: Preprocessing
    trained: bool = False
    is_supernet: bool = False
    feedback: Feedback | None = None  # the network is then the backbone inside a two-pass model
    bit_depth: int | None = None  # of its training images in 16-bit files; None where there were none
    trained_on: bytes = field(default=b"", repr=False)  # 8 bytes for each training image: its pixels' digest

    def __post_init__(self) -> None:
        if (self.arch is None) == (self.timm_name is None):
            raise VitlabError("a model needs either an architecture or a timm name")
        if self.classes is not None and len(self.classes) != self.num_classes:
            raise VitlabError(f"{len(self.classes):,} class names do not fit a head of {self.num_classes:,}")
        if self.arch is not None:
            stated = (self.preprocessing.img_size, self.num_classes)
            if stated != (self.arch.geometry.img_size, self.arch.geometry.num_classes):
                raise VitlabError(f"{self.arch.text} is not made for {stated[0]} px and {stated[1]} classes")

    @classmethod
    def of_arch(cls, arch: Architecture, *, trained: bool = False, is_supernet: bool = False) -> Self:
        size = arch.geometry.img_size
        return cls(
            arch=arch,
            num_classes=arch.geometry.num_classes,
            preprocessing=Preprocessing(size) if size > UNCROPPED_SIZE else Preprocessing(size, crop_pct=1.0),
            trained=trained,
            is_supernet=is_supernet,
        )

    @property
    def title(self) -> str:
        name = str(self.origin or self.timm_name) if self.arch is None else self.arch.text
        if self.feedback is not None:
            return f"{name} with token feedback"
        return f"the supernet {name}" if self.is_supernet else name

    def changed(self, *, classes: Sequence[str] | int | None = None, **preprocessing: Any) -> Self:
        """For other classes (names, or only their number) or other preprocessing. None keeps a setting."""
        steps = replace(self.preprocessing, **{k: v for k, v in preprocessing.items() if v is not None})
        count, names = self.num_classes, self.classes
        if isinstance(classes, int):
            count, names = classes, names if classes == count else None
        elif classes is not None:
            count, names = len(classes), tuple(classes)
        arch, kwargs, size = self.arch, dict(self.timm_kwargs), steps.img_size
        if arch is not None:
            if size < arch.geometry.patch_size:
                raise VitlabError(f"{size} px is less than one patch of {arch.geometry.patch_size} px")
            arch = replace(arch, geometry=replace(arch.geometry, img_size=size, num_classes=count))
        elif "img_size" in kwargs:
            kwargs["img_size"] = size
        return replace(
            self, arch=arch, timm_kwargs=kwargs, num_classes=count, classes=names, preprocessing=steps
        )

    def to_primitives(self) -> dict[str, Any]:
        """Values that both JSON and PyTorch's safe loader take."""
        steps, feedback = self.preprocessing, self.feedback
        return {
            "arch": None if self.arch is None else self.arch.text,
            "timm_name": self.timm_name,
            "timm_kwargs": dict(self.timm_kwargs),
            "origin": self.origin,
            "num_classes": self.num_classes,
            "classes": None if self.classes is None else [str(name) for name in self.classes],
            "preprocessing": asdict(steps) | {"mean": list(steps.mean), "std": list(steps.std)},
            "trained": self.trained,
            "is_supernet": self.is_supernet,
            "feedback": feedback and asdict(feedback) | {"layers": list(feedback.layers)},
            "bit_depth": self.bit_depth,
            "trained_on": b64encode(self.trained_on).decode(),
        }

    @classmethod
    def from_primitives(cls, values: Mapping[str, Any]) -> Self:
        try:
            return cls(
                arch=None if values["arch"] is None else parse_architecture(values["arch"]),
                timm_name=values["timm_name"],
                timm_kwargs=dict(values["timm_kwargs"]),
                origin=values["origin"],
                num_classes=int(values["num_classes"]),
                classes=None if values["classes"] is None else tuple(values["classes"]),
                preprocessing=Preprocessing(**values["preprocessing"]),
                trained=bool(values["trained"]),
                is_supernet=bool(values["is_supernet"]),
                feedback=Feedback(**values["feedback"]) if values.get("feedback") else None,
                bit_depth=values.get("bit_depth", _bit_depth_in_format_1(values)),
                trained_on=b64decode(values.get("trained_on", ""), validate=True),
            )
        except KeyError as error:
            raise VitlabError(f"its description of the model lacks {error.args[0]}") from error
        except (TypeError, ValueError) as error:
            raise VitlabError(f"its description of the model is damaged: {error}") from error


def _bit_depth_in_format_1(values: Mapping[str, Any]) -> int | None:
    """Training then read all 16 bits. ImageNet's head, or one without names, came from elsewhere."""
    return 16 if values["classes"] and values["num_classes"] != IMAGENET.num_classes else None
