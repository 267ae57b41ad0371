import numpy as np
import pytest
from PIL import Image

from tests.data.pictures import write_picture
from vitlab.data import decoding
from vitlab.data.decoding import UnreadableImageError, read_image

ORANGE, WHITE = (200, 100, 50), (255, 255, 255)


def flat(mode, colour):
    return Image.new(mode, (8, 8), colour)


def palette():
    return flat("RGB", ORANGE).quantize(2)


@pytest.mark.parametrize(
    ("name", "image", "options", "expected"),
    [
        ("cmyk.jpg", flat("RGB", ORANGE).convert("CMYK"), {}, ORANGE),
        ("bad profile.jpg", flat("RGB", ORANGE).convert("CMYK"), {"icc_profile": b"nonsense"}, ORANGE),
        ("grey.jpg", flat("L", 90), {}, (90, 90, 90)),
        ("palette.gif", palette(), {}, ORANGE),
        ("clear palette.png", palette(), {"transparency": 0}, WHITE),
        ("opaque.png", flat("RGBA", (*ORANGE, 255)), {}, ORANGE),
        ("clear.png", flat("RGBA", (*ORANGE, 0)), {}, WHITE),
        ("half clear.png", flat("LA", (0, 128)), {}, (127, 127, 127)),
        ("deep.png", flat("I;16", 90 * 257), {}, (90, 90, 90)),
        ("deep.tif", flat("I;16B", 90 * 257), {}, (90, 90, 90)),
        ("float.tif", flat("F", 0.5), {}, (128, 128, 128)),
        ("really png.JPEG", flat("RGB", ORANGE), {"format": "PNG"}, ORANGE),
        ("猫 кошка.webp", flat("RGB", ORANGE), {"lossless": True}, ORANGE),
    ],
)
def test_tones_are_kept(tmp_path, name, image, options, expected):
    image.save(tmp_path / name, **options)
    decoded = read_image(tmp_path / name)
    assert decoded.mode == "RGB"
    assert decoded.getpixel((4, 4)) == pytest.approx(expected, abs=2)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
def test_exif_rotation_is_applied_once(tmp_path, name):
    upright = np.zeros((32, 16, 3), np.uint8)
    upright[:16] = 255
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(upright)).save(tmp_path / name, exif=exif)
    assert np.abs(np.asarray(read_image(tmp_path / name)).astype(int) - upright).max() < 8


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize(("share", "cause"), [(0, "empty"), (0.6, "runcated")])
def test_a_cut_file_is_named(tmp_path, kind, share, cause):
    path = write_picture(tmp_path / "a.jpg", (64, 64))
    read_image(path).save(path, kind)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(UnreadableImageError, match=f"a.jpg: .*{cause}.*skip_unreadable"):
        read_image(path)


def test_values_without_a_known_white_are_refused(tmp_path):
    flat("F", 300.0).save(tmp_path / "a.tif")
    with pytest.raises(UnreadableImageError, match="outside 0 to 1"):
        read_image(tmp_path / "a.tif")


def test_the_pixel_limit_is_stated(tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_PIXELS", 100)
    with pytest.raises(UnreadableImageError, match="limit of 100 pixels"):
        read_image(write_picture(tmp_path / "a.png"))
