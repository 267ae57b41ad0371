"""Text files as editors, shells and spreadsheets save them."""

import codecs
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from vitlab.errors import VitlabError
from vitlab.storage.documents import parse_document
from vitlab.storage.places import located

MAX_BYTES = 64 * 2**20
MAX_LINES = 5_000_000  # indented JSON has a line for each number

# UTF-32's little-endian mark starts with UTF-16's, so it goes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f]")
# Byte-order marks also turn up in the middle of joined files; colour codes come with a terminal's log.
_INVISIBLE = re.compile(r"[\ufeff\u200b\x1a]|\x1b\[[0-9;]*m")
_CODE_FENCE = re.compile(r"^```\w* *$", re.MULTILINE)
# No-break spaces, and the full-width ASCII of East Asian keyboards.
_PLAIN = dict.fromkeys((0xA0, 0x202F, 0x3000), 0x20) | {code + 0xFEE0: code for code in range(0x21, 0x7F)}


def read_bytes(path: Path) -> bytes:
    """The content of a file that is neither empty nor huge."""
    try:
        if path.is_dir():
            raise VitlabError(f"{path}: is a folder, not a file")
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except (FileNotFoundError, NotADirectoryError) as error:
        raise VitlabError(f"{path}: no such file") from error
    except OSError as error:
        raise VitlabError(f"{path}: cannot be read: {error.strerror or error}") from error
    if len(content) > MAX_BYTES:
        raise VitlabError(f"{path}: is larger than the limit of {MAX_BYTES // 2**20} MiB")
    if not content:
        raise VitlabError(f"{path}: is empty")
    return content


def read_text(path: Path) -> str:
    """The text of a file, with plain spaces and line ends. Lines keep their numbers."""
    content = read_bytes(path)
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise VitlabError(f"{path}: is a workbook or an archive, not text; save it as CSV or unpack it")
    encoding = encoding_of(content)
    text = content.decode(encoding) if encoding else None
    if text is None or _CONTROL_CHARACTER.search(text):
        raise VitlabError(f"{path}: is not text, or its encoding is damaged; save it as UTF-8")
    if max(text.count("\n"), text.count("\r")) > MAX_LINES:
        raise VitlabError(f"{path}: has more than the limit of {MAX_LINES:,} lines")
    text = re.sub(r"\r\r?\n|\r", "\n", _INVISIBLE.sub("", text).translate(_PLAIN))
    text = _CODE_FENCE.sub("", text)
    if not text.strip():
        raise VitlabError(f"{path}: is empty")
    return text


def read_document(path: Path) -> Any:
    """The plain values in a YAML or JSON file."""
    text = read_text(path)
    with located(path):
        return parse_document(text, json_only=path.suffix.lower() == ".json")


def encoding_of(content: bytes) -> str | None:
    """One that decodes `content`, and adds no byte-order mark when it encodes."""
    marked = [encoding for mark, encoding in _MARKS.items() if content.startswith(mark)]
    if marked:
        encodings = marked[:1]
    elif content.count(0) > len(content) // 4:
        # Mostly ASCII in UTF-16: every other byte is zero, and which one gives the byte order.
        encodings = ["utf-16-le" if content[1::2].count(0) > content[::2].count(0) else "utf-16-be"]
    else:
        encodings = ["utf-8", "cp1252"]
    for encoding in encodings:
        with suppress(UnicodeDecodeError):
            content.decode(encoding)
            return encoding
    return None
