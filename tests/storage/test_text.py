from random import Random

import pytest

from vitlab.errors import VitlabError
from vitlab.storage.text import read_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", "\r\r\n"])
def test_encodings_and_line_ends_give_the_same_text(tmp_path, encoding, line_end):
    mark = "" if encoding == "cp1252" else "\ufeff"
    (path := tmp_path / "a.txt").write_bytes(f"{mark}café{line_end}3–4{line_end}".encode(encoding))
    assert read_text(path) == "café\n3–4\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_names_keep_every_character(tmp_path, encoding):
    names = ["café", "ÉTÉ", "±3°", "½", "€", "™", "a\u00a0b", "`x`", "Œuf", "“q”"]
    if encoding != "cp1252":
        names += [
            "猫（１）",
            "a\u3000b",
            "a\u200bb",
            "a\u202fPM",
            "кот",
            "😀",
            "→",
            "≥",
            "a\u2028b",
            "e\u0301",
        ]
    rng, path = Random(0), tmp_path / "a.csv"
    for _ in range(100):
        text = "".join(f"{rng.choice(names)}.jpg,{rng.choice(names)}\n" for _ in range(rng.randint(1, 4)))
        path.write_bytes(text.encode(encoding))
        assert read_text(path) == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_one_accent_at_the_end_of_a_large_file(tmp_path, encoding):
    text = "a_long_name_of_an_image.jpg,cat\n" * 400_000 + "b.jpg,Müller\n"
    (path := tmp_path / "a.csv").write_bytes(text.encode(encoding))
    assert read_text(path)[-13:] == "b.jpg,Müller\n"


def test_joined_files_lose_each_byte_order_mark(tmp_path):
    (path := tmp_path / "a.csv").write_bytes("a\r\n".encode("utf-8-sig") * 2)
    assert read_text(path) == "a\na\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"\xef\xbb\xbf \r\n", "is empty"),
        (b"\x89PNG\r\n\x1a\n\x00\x00", "is not text"),
        (b"\xff\xfea\x00b", "encoding is damaged"),
        ("no mark".encode("utf-16-le"), "in UTF-8"),
        (b"PK\x03\x04\x14\x00", "save it as CSV"),
        (b"x" * 101, "larger than the limit"),
    ],
)
def test_files_that_hold_no_text(tmp_path, content, cause):
    (path := tmp_path / "a.txt").write_bytes(content)
    with pytest.raises(VitlabError, match=f"a.txt: .*{cause}"):
        read_text(path, max_bytes=100)


def test_paths_that_are_no_readable_file(tmp_path):
    with pytest.raises(VitlabError, match="is a folder"):
        read_text(tmp_path)
    with pytest.raises(VitlabError, match="absent: no such file"):
        read_text(tmp_path / "absent")
    with pytest.raises(VitlabError, match="cannot be read"):
        read_text(tmp_path / ("x" * 1000))
