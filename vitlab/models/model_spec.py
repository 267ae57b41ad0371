"""All that is known about a model apart from its weights."""

from base64 import b64decode, b64encode
from collections.abc import Callable, Sequence
from dataclasses import field, fields, replace
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    PlainSerializer,
    TypeAdapter,
    ValidationError,
    model_validator,
)
from pydantic.dataclasses import dataclass

from vitlab.errors import VitlabError
from vitlab.spaces.architecture import IMAGENET, MAX_IMAGE_SIZE, Architecture
from vitlab.spaces.dialects import parse_architecture
from vitlab.storage.places import located

FeedbackModes = Literal["both", "attention", "values"]
MAX_FEEDBACK_CHANNELS = 4096
UNCROPPED_SIZE = 32  # images this small cannot spare their border in evaluation

_LATER_KEYS = ("feedback", "bit_depth", "trained_on")  # the first files lack them
_THREE = Field(min_length=3, max_length=3)  # for red, green and blue
_NO_OTHER_KEYS = ConfigDict(extra="forbid")
_Layers = Annotated[
    tuple[Annotated[int, Field(ge=1, strict=True)], ...],
    Field(min_length=1),
    AfterValidator(lambda layers: tuple(sorted(set(layers)))),
]
_StoredAsLine = Annotated[
    Any,
    BeforeValidator(lambda arch: arch if arch is None or hasattr(arch, "text") else parse_architecture(arch)),
    PlainSerializer(lambda arch: arch and arch.text),
]
_StoredAsBase64 = Annotated[
    bytes,
    BeforeValidator(lambda value: b64decode(value, validate=True) if isinstance(value, str) else value),
    PlainSerializer(lambda value: b64encode(value).decode()),
]


def for_each_channel(value: Any) -> tuple[Any, ...]:
    """Let one number stand for all three channels."""
    values = value if isinstance(value, list | tuple) else [value]
    if len(values) not in (1, 3):
        raise ValueError("must be one number, or three for red, green and blue")
    return tuple(values) * (3 // len(values))


class _Checked:
    """Turns pydantic's report on a bad value into one line."""

    @model_validator(mode="wrap")
    @classmethod
    def _in_one_line(cls, values: Any, validate: Callable[[Any], Any]) -> Any:
        try:
            return validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            name = (first["loc"] or [cls.__name__])[0]
            if isinstance(name, int):  # the place of a positional argument
                name = list(cls.__annotations__)[name]
            given = "" if first["type"] == "missing" else f"={first['input']!r}"
            raise VitlabError(f"{name}{given}: {first['msg']}") from error


@dataclass(frozen=True, config=_NO_OTHER_KEYS)
class Preprocessing(_Checked):
    """How an image becomes an input, in timm's terms. The defaults are ImageNet's."""

    img_size: Annotated[int, Field(ge=1, le=MAX_IMAGE_SIZE)] = 224
    mean: Annotated[tuple[FiniteFloat, ...], _THREE] = (0.485, 0.456, 0.406)
    std: Annotated[tuple[Annotated[FiniteFloat, Field(gt=0)], ...], _THREE] = (0.229, 0.224, 0.225)
    crop_pct: Annotated[float, Field(gt=0, le=2)] = 0.875
    interpolation: Literal["nearest", "bilinear", "bicubic", "box", "hamming", "lanczos"] = "bicubic"
    crop_mode: Literal["center", "squash", "border"] = "center"  # squash ignores the aspect ratio


@dataclass(frozen=True, config=_NO_OTHER_KEYS)
class Feedback(_Checked):
    """The token feedback of a calibrated model. Its layers are counted from 1."""

    layers: _Layers = (3, 4, 5)
    channels: Annotated[int, Field(ge=1, le=MAX_FEEDBACK_CHANNELS)] = 64
    modes: FeedbackModes = "both"


@dataclass(frozen=True, kw_only=True, config=ConfigDict(coerce_numbers_to_str=True))
class ModelSpec(_Checked):
    """Enough to build the network again offline: `arch`, or else `timm_name` with `timm_kwargs`."""

    arch: _StoredAsLine = None
    timm_name: str | None = None
    timm_kwargs: dict[str, Any] = field(default_factory=dict)
    origin: str | None = None  # the hub name or folder, where `timm_name` does not say it
    num_classes: int  # 0: there is no head, and the network gives features
    classes: tuple[str, ...] | None = None  # in the order of the logits; None where they are unknown
    preprocessing: Preprocessing
    trained: bool = False
    is_supernet: bool = False
    feedback: Feedback | None = None  # the network is then the backbone inside a two-pass model
    bit_depth: int | None = None  # of its training images in 16-bit files; None where there were none
    trained_on: _StoredAsBase64 = field(default=b"", repr=False)  # an 8-byte digest of each training image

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
        from vitlab.models.family import networks_of  # it imports this module, and torch

        return cls(
            arch=arch,
            num_classes=arch.geometry.num_classes,
            preprocessing=networks_of(arch).preprocessing(arch),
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
        """Return a copy with other classes (names or a number) or preprocessing. None keeps a setting."""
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
        """Return values that both JSON and PyTorch's safe loader take."""
        return _STORED.dump_python(self, mode="json")

    @staticmethod
    def from_primitives(values: Any) -> "ModelSpec":
        with located("its description of the model is damaged"):
            spec = _STORED.validate_python(values)
        if missing := [key.name for key in fields(spec) if key.name not in (*values, *_LATER_KEYS)]:
            raise VitlabError(f"its description of the model lacks {missing[0]}")
        # Format 1 has no bit depth, and training then read all 16 bits. ImageNet's head came from elsewhere.
        if "bit_depth" not in values and spec.classes and spec.num_classes != IMAGENET.num_classes:
            return replace(spec, bit_depth=16)
        return spec


_STORED = TypeAdapter(ModelSpec)
