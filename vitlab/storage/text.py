"""Text files as editors, shells and spreadsheets save them."""

import math
import re
from pathlib import Path

from charset_normalizer import from_bytes

from vitlab.errors import VitlabError
from vitlab.storage.places import located

MAX_BYTES = 64 * 2**20
MAX_LINES = 5_000_000  # indented JSON has a line for each number
ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]  # in order of preference


def read_bytes(path: Path, max_bytes: int = MAX_BYTES) -> bytes:
    """Return the content of a file of at most `max_bytes`."""
    try:
        if path.is_dir():
            raise VitlabError(f"{path}: is a folder, not a file")
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
    except (FileNotFoundError, NotADirectoryError) as error:
        raise VitlabError(f"{path}: no such file") from error
    except OSError as error:
        raise VitlabError(f"{path}: cannot be read: {error.strerror or error}") from error
    if len(content) > max_bytes:
        raise VitlabError(f"{path}: is larger than the limit of {max_bytes / 2**20:g} MiB")
    return content


def decode(content: bytes) -> tuple[str, str]:
    """Return the text in `content`, without a byte-order mark, and the name of its encoding."""
    # The library's own ranking judges prose, and takes some short UTF-8 tables for Windows-1252.
    matches = from_bytes(content, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    match = min(matches, key=lambda match: ENCODINGS.index(match.encoding), default=None)
    if match is None or "\0" in str(match):
        raise VitlabError("is not text, or its encoding is damaged; save it as CSV or plain text in UTF-8")
    return str(match), match.encoding


def read_text(path: Path, *, max_bytes: int = MAX_BYTES) -> str:
    """Return the text of a file that is not empty, with `\\n` for each line end."""
    content = read_bytes(path, max_bytes)
    with located(path):
        text, _ = decode(content)
        if max(text.count("\n"), text.count("\r")) > MAX_LINES:
            raise VitlabError(f"has more than the limit of {MAX_LINES:,} lines")
        if not text or text.isspace():
            raise VitlabError("is empty")
    # Where files were joined, a byte-order mark follows a line end.
    return re.sub(r"\r\r?\n|\r", "\n", text).replace("\n\ufeff", "\n")
