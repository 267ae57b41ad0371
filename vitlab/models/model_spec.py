"""All that is known about a model apart from its weights."""

from base64 import b64decode, b64encode
from collections.abc import Callable, Sequence
from dataclasses import field, fields, replace
from statistics import mean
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
from vitlab.spaces.architecture import IMAGENET, MAX_IMAGE_SIZE, Architecture, input_shape
from vitlab.spaces.dialects import parse_architecture
from vitlab.storage.places import located

FeedbackModes = Literal["both", "attention", "values"]
MAX_FEEDBACK_CHANNELS = 4096
Activation = Literal[
    "relu", "gelu", "silu", "leaky_relu", "elu", "hard_swish", "mish", "tanh", "sigmoid", "none"
]
HeadLayer = (
    Annotated[int, Field(ge=1)] | Activation | Literal["layer_norm"]
)  # a number: a linear layer's width
UNCROPPED_SIZE = 32  # images this small cannot spare their border in evaluation
Size = int | tuple[int, int]  # the side of a square, or height and width

_LATER_KEYS = (
    "feedback",
    "bit_depth",
    "trained_on",
    "temperature",
    "licence",
    "head_layers",
)  # the first files lack them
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


def sides(size: Size) -> tuple[int, int]:
    """Return the height and the width."""
    return (size, size) if isinstance(size, int) else size


def size_in_words(size: Size) -> str:
    """Return `224 px`, or with the height first `256×128 px`."""
    return f"{size} px" if isinstance(size, int) else "{}×{} px".format(*size)


def shape_in_words(shape: tuple[int, int, int]) -> str:
    """Return such as `224 px` or `256×128 px in grey`, for channels, height and width."""
    size = size_in_words(shape[1] if shape[1] == shape[2] else shape[1:])
    return f"{size} in grey" if shape[0] == 1 else size


def _checked_size(value: Any) -> Any:
    """Give a square one form, its side, so that equal sizes compare equal."""
    given = value if isinstance(value, list | tuple) else (value, value)
    if len(given) != 2:
        raise ValueError("must be one number, or [height,width]")
    pair = _SIDES.validate_python(given)
    return pair[0] if pair[0] == pair[1] else pair


_Side = Annotated[int, Field(ge=1, le=MAX_IMAGE_SIZE)]
_SIDES = TypeAdapter(tuple[_Side, _Side])
CheckedSize = Annotated[Size, BeforeValidator(_checked_size)]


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
    """How an image becomes an input, in timm's terms. The defaults are ImageNet's.

    `mean` and `std` have a value for each channel: three for red, green and blue, or one for grey.
    """

    img_size: CheckedSize = 224
    mean: tuple[FiniteFloat, ...] = (0.485, 0.456, 0.406)
    std: tuple[Annotated[FiniteFloat, Field(gt=0)], ...] = (0.229, 0.224, 0.225)
    crop_pct: Annotated[float, Field(gt=0, le=2)] = 0.875
    interpolation: Literal["nearest", "bilinear", "bicubic", "box", "hamming", "lanczos"] = "bicubic"
    crop_mode: Literal["center", "squash", "border"] = "center"  # squash ignores the aspect ratio

    def __post_init__(self) -> None:
        if (len(self.mean), len(self.std)) not in ((1, 1), (3, 3)):
            raise VitlabError(f"mean={self.mean}, std={self.std}: need three values each, or one for grey")

    @property
    def input_shape(self) -> tuple[int, int, int]:
        """Channels, height and width."""
        return len(self.mean), *sides(self.img_size)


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
    licence: str | None = None  # of the pretrained weights that it began with, as their authors state it
    num_classes: int  # its logits. 0: there is no head, and it gives features. 1: the second of two classes
    classes: tuple[str, ...] | None = None  # one for each of `class_count`; None where they are unknown
    head_layers: tuple[HeadLayer, ...] = ()  # before the last linear layer, in a timm network's head
    preprocessing: Preprocessing
    temperature: Annotated[FiniteFloat, Field(gt=0)] = 1.0  # divides the logits before the softmax
    trained: bool = False
    is_supernet: bool = False
    feedback: Feedback | None = None  # the network is then the backbone inside a two-pass model
    bit_depth: int | None = None  # of its training images in 16-bit files; None where there were none
    trained_on: _StoredAsBase64 = field(default=b"", repr=False)  # an 8-byte digest of each training image

    def __post_init__(self) -> None:
        if (self.arch is None) == (self.timm_name is None):
            raise VitlabError("a model needs either an architecture or a timm name")
        if self.classes is not None and len(self.classes) == self.num_classes == 1:
            object.__setattr__(self, "classes", (f"not {self.classes[0]}", self.classes[0]))
        if self.classes is not None and len(self.classes) != self.class_count:
            raise VitlabError(f"{len(self.classes):,} class names do not fit a head of {self.num_classes:,}")
        if self.arch is not None:
            shape, count = self.preprocessing.input_shape, self.num_classes
            if (shape, count) != (input_shape(self.arch), self.arch.geometry.num_classes):
                raise VitlabError(
                    f"{self.arch.text} is not made for {shape_in_words(shape)} and {count} classes"
                )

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
    def class_count(self) -> int:
        """The classes that it tells apart. One logit decides between two."""
        return 2 if self.num_classes == 1 else self.num_classes

    @property
    def title(self) -> str:
        name = str(self.origin or self.timm_name) if self.arch is None else self.arch.text
        if self.feedback is not None:
            return f"{name} with token feedback"
        return f"the supernet {name}" if self.is_supernet else name

    @property
    def in_words(self) -> str:
        """The title, but for a tailored network a phrase in place of its long line."""
        return self.title if self.feedback else getattr(self.arch, "title", self.title)

    def changed(
        self, *, classes: Sequence[str] | int | None = None, channels: int | None = None, **preprocessing: Any
    ) -> Self:
        """Return a copy with other classes (names, or a number of logits), channels or preprocessing.

        None keeps a setting. One logit stays one for two names. As in timm, grey takes the average of three
        means or deviations.
        """
        given = {key: value for key, value in preprocessing.items() if value is not None}
        channels = channels or len(self.preprocessing.mean)
        for key in ("mean", "std"):
            values = given.get(key, getattr(self.preprocessing, key))
            given[key] = values if len(values) == channels else (mean(values),) * channels
        steps = replace(self.preprocessing, **given)
        count, names = self.num_classes, self.classes
        if isinstance(classes, int):
            count, names = classes, names if classes == count else None
        elif classes is not None:
            count, names = count if len(classes) == self.class_count else len(classes), tuple(classes)
        arch, kwargs, size = self.arch, dict(self.timm_kwargs), max(steps.input_shape[1:])
        if arch is not None:
            if size < arch.geometry.patch_size:
                raise VitlabError(f"{size} px is less than one patch of {arch.geometry.patch_size} px")
            arch = replace(arch, geometry=replace(arch.geometry, img_size=size, num_classes=count))
            if isinstance(steps.img_size, int):  # the longer side, for an architecture that is not square
                steps = replace(steps, img_size=input_shape(arch)[1:])
        else:
            stored = size if isinstance(steps.img_size, int) else list(steps.img_size)  # as JSON holds it
            kwargs |= {"img_size": stored} if "img_size" in kwargs else {}
            kwargs |= {"in_chans": channels} if channels != 3 or "in_chans" in kwargs else {}
        layers = self.head_layers if count == self.num_classes else ()  # a new head is one linear layer
        head: dict[str, Any] = {"num_classes": count, "classes": names, "head_layers": layers}
        return replace(self, arch=arch, timm_kwargs=kwargs, preprocessing=steps, **head)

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
