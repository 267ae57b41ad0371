"""Any ordinary picture file as upright 8-bit RGB."""

import io
import warnings
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps, UnidentifiedImageError

from vitlab.errors import VitlabError

MAX_PIXELS = 128_000_000
_PNG_DEPTH_OFFSET = 24
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"}
    | {".ppm", ".pgm", ".pbm", ".pnm"}
)


class UnreadableImageError(VitlabError):
    """A picture file that cannot be decoded."""

    cause = ""


def read_image(path: Path, bit_depth: int = 16) -> Image.Image:
    """Decode `path` by its content, whatever its suffix says. A 16-bit file uses `bit_depth` of its bits."""
    return in_8_bits(decode(path), bit_depth)


def as_read(image: Image.Image, bit_depth: int = 16) -> Image.Image:
    """Return an image that the caller opened as `read_image` gives it."""
    try:
        return in_8_bits(_rgb_or_16_bits(ImageOps.exif_transpose(image) or image), bit_depth)
    except (OSError, ValueError) as error:
        raise VitlabError(
            f"{getattr(image, 'filename', '') or 'image'}: unreadable image: {error}"
        ) from error


def in_8_bits(decoded: Image.Image | np.ndarray, bit_depth: int) -> Image.Image:
    if isinstance(decoded, Image.Image):
        return decoded
    return Image.fromarray((decoded >> (bit_depth - 8)).clip(max=255).astype(np.uint8)).convert("RGB")


def read_pixels(path: Path) -> np.ndarray:
    """Return the upright pixels, unscaled: uint16 for a 16-bit file, and otherwise uint8 RGB."""
    return np.asarray(decode(path))


def decode(path: Path, least_side: int | None = None) -> Image.Image | np.ndarray:
    """Return the upright picture: an RGB image, or for a 16-bit file its unscaled pixels.

    With `least_side`, a JPEG file may come at a fraction of its size, which is faster.
    """
    too_large = f"it has more than the limit of {MAX_PIXELS:,} pixels"
    try:
        with warnings.catch_warnings():
            # Pillow warns of odd metadata without naming the file, and of sizes that are checked here.
            warnings.filterwarnings("ignore", module=r"PIL\.")
            with Image.open(path, formats=_installed_formats()) as image:
                if image.width * image.height > MAX_PIXELS:
                    raise ValueError(too_large)
                if _has_deep_colour(image, path):
                    return _deep_colour(image, path)
                if least_side:
                    image.draft(None, (least_side, least_side))
                image.load()
                ImageOps.exif_transpose(image, in_place=True)
                return _rgb_or_16_bits(image)
    except UnidentifiedImageError as error:
        cause = "the file is empty" if path.stat().st_size == 0 else f"it is not {'/'.join(FORMATS)} data"
        raise _unreadable(path, cause) from error
    except Image.DecompressionBombError as error:
        raise _unreadable(path, too_large) from error
    except MemoryError:
        raise
    except Exception as error:  # Pillow's decoders raise OSError, SyntaxError, struct.error and more
        cause = getattr(error, "strerror", None) or str(error)
        raise _unreadable(path, cause) from error


def _rgb_or_16_bits(image: Image.Image) -> Image.Image | np.ndarray:
    return (
        _within(np.asarray(image), 65535).astype(np.uint16) if image.mode.startswith("I") else to_rgb(image)
    )


def _unreadable(path: Path, cause: str) -> UnreadableImageError:
    error = UnreadableImageError(
        f"{path}: unreadable image: {cause}; replace it, or skip such files with dataset.skip_unreadable=true"
    )
    error.cause = cause
    return error


@cache
def _installed_formats() -> tuple[str, ...]:
    Image.init()
    return tuple(name for name in FORMATS if name in Image.OPEN)


def to_rgb(image: Image.Image) -> Image.Image:
    if image.mode == "F":
        image = Image.fromarray(np.rint(255 * _within(np.asarray(image), 1)).astype(np.uint8))
    elif image.mode == "CMYK" and image.info.get("icc_profile"):
        # Inks mean what their profile says. Without a usable one, Pillow's plain formula is the best guess.
        with suppress(ImageCms.PyCMSError):
            profile, srgb = io.BytesIO(image.info["icc_profile"]), ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, profile, srgb, outputMode="RGB") or image
    if image.has_transparency_data:
        # Dropping alpha would show whatever colour hides under the transparent pixels.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _within(values: np.ndarray, white: int) -> np.ndarray:
    if not 0 <= values.min() <= values.max() <= white:
        raise ValueError(f"its values, {values.min():g} to {values.max():g}, lie outside 0 to {white}")
    return values


def _has_deep_colour(image: Image.Image, path: Path) -> bool:
    """Return whether the file has 16 bits in each colour, of which Pillow would keep only the upper 8."""
    if image.mode not in ("RGB", "RGBA"):
        return False
    if image.format == "PNG":
        with path.open("rb") as file:
            return file.read(_PNG_DEPTH_OFFSET + 1)[-1] == 16
    return image.format == "TIFF" and 16 in np.ravel(image.getexif().get(ExifTags.Base.BitsPerSample, 8))


def _deep_colour(image: Image.Image, path: Path) -> np.ndarray:
    """Return a 16-bit file's pixels: uint16 [height, width, 3], or [height, width] for grey with alpha."""
    import imagecodecs  # few data sets need it

    values = (imagecodecs.png_decode if image.format == "PNG" else imagecodecs.tiff_decode)(path.read_bytes())
    if values.shape[-1] > 4:  # a TIFF file with one plane a colour
        values = np.moveaxis(values, 0, -1)
    planes = [
        Image.fromarray(np.ascontiguousarray(values[..., channel])) for channel in range(values.shape[-1])
    ]
    for plane in planes:
        plane.getexif()[ExifTags.Base.Orientation] = image.getexif().get(ExifTags.Base.Orientation, 1)
        ImageOps.exif_transpose(plane, in_place=True)
    return (
        np.stack([np.asarray(plane) for plane in planes[:3]], -1)
        if len(planes) > 2
        else np.asarray(planes[0])
    )
