"""Any ordinary picture file as upright 8-bit RGB."""

import io
import warnings
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from vitlab.errors import VitlabError

MAX_PIXELS = 128_000_000
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"}
    | {".ppm", ".pgm", ".pbm", ".pnm"}
)


class UnreadableImageError(VitlabError):
    def __init__(self, message: str) -> None:
        # A DataLoader rebuilds a worker's error from its text, so the hint may be there already.
        hint = "; replace it, or skip such files with dataset.skip_unreadable=true"
        super().__init__(message if hint in message else message + hint)


def read_image(path: Path) -> Image.Image:
    """Decode `path` by its content, whatever its suffix says."""
    too_large = f"it has more than the limit of {MAX_PIXELS:,} pixels"
    try:
        with warnings.catch_warnings():
            # Pillow warns of odd metadata without naming the file, and of sizes that are checked here.
            warnings.filterwarnings("ignore", module=r"PIL\.")
            with Image.open(path, formats=_installed_formats()) as image:
                if image.width * image.height > MAX_PIXELS:
                    raise ValueError(too_large)
                image.load()
                ImageOps.exif_transpose(image, in_place=True)
                return _to_rgb(image)
    except UnidentifiedImageError as error:
        cause = "the file is empty" if path.stat().st_size == 0 else f"it is not {'/'.join(FORMATS)} data"
        raise UnreadableImageError(f"{path}: unreadable image: {cause}") from error
    except Image.DecompressionBombError as error:
        raise UnreadableImageError(f"{path}: unreadable image: {too_large}") from error
    except MemoryError:
        raise
    except Exception as error:  # Pillow's decoders raise OSError, SyntaxError, struct.error and more
        cause = getattr(error, "strerror", None) or str(error)
        raise UnreadableImageError(f"{path}: unreadable image: {cause}") from error


@cache
def _installed_formats() -> tuple[str, ...]:
    Image.init()
    return tuple(name for name in FORMATS if name in Image.OPEN)


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = _to_eight_bits(image)
    elif image.mode == "CMYK" and image.info.get("icc_profile"):
        # Inks mean what their profile says. Without a usable one, Pillow's plain formula is the best guess.
        with suppress(ImageCms.PyCMSError):
            profile, srgb = io.BytesIO(image.info["icc_profile"]), ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, profile, srgb, outputMode="RGB") or image
    if image.has_transparency_data:
        # Dropping alpha would show whatever colour hides under the transparent pixels.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """Scale deep greys: Pillow's own conversion clips them at 255, which leaves a white picture."""
    values = np.asarray(image, dtype=np.float32)
    white = 1 if image.mode == "F" else 65535
    if not 0 <= values.min() <= values.max() <= white:
        raise ValueError(f"its values, {values.min():g} to {values.max():g}, lie outside 0 to {white}")
    return Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))
