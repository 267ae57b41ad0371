"""Published files: found on this machine or downloaded, and always checked."""

import codecs
import hashlib
import threading
import time
import urllib.error
import urllib.request
from concurrent.futures import Future
from dataclasses import dataclass
from http.client import HTTPException, IncompleteRead
from pathlib import Path

from vitlab.errors import UnavailableError, VitlabError
from vitlab.storage.atomic import write_bytes
from vitlab.storage.locations import cache_dir, data_dir, downloads_allowed
from vitlab.storage.text import MAX_BYTES

SILENCE_SECONDS = 8.0
TOTAL_SECONDS = 60.0


@dataclass(frozen=True)
class RemoteFile:
    """A published file. `relative_path` is its place under `VITLAB_DATA` and in the cache."""

    url: str
    sha256: str
    relative_path: str


class _DownloadError(Exception):
    """Why a download gave no file."""


def fetch(remote: RemoteFile) -> Path:
    """A checked copy of `remote`: from `VITLAB_DATA`, else from the cache, else downloaded into the cache."""
    data = data_dir()
    provided = data / remote.relative_path if data else None
    if provided and (content := _content(provided)) is not None:
        if not _is_intact(content, remote):
            raise VitlabError(
                f"{provided}: is damaged: its SHA-256 is not {remote.sha256}; "
                f"remove it, or replace it with {remote.url}"
            )
        return provided

    cached = cache_dir() / remote.relative_path
    content = _content(cached)
    if content is not None and _is_intact(content, remote):
        return cached
    try:
        # No lock: two processes at once each rename a whole, checked file into place.
        write_bytes(cached, _download(remote))
    except _DownloadError as error:
        if content is not None:
            raise VitlabError(
                f"{cached}: is damaged and was not downloaded again: {error}; replace it with {remote.url}"
            ) from error
        raise UnavailableError(
            f"{cached.name} is not on this machine and was not downloaded: {error}; "
            f"get it from {remote.url} and save it as {provided or cached}"
        ) from error
    return cached


def _content(path: Path) -> bytes | None:
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise VitlabError(f"{path}: cannot be read: {error.strerror or error}") from error


def _is_intact(content: bytes, remote: RemoteFile) -> bool:
    spellings = [content]
    if remote.relative_path.endswith(".json"):
        # Git on Windows changes line ends, and editors add a byte-order mark. Neither changes a value.
        plain = content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
        spellings += [plain, plain.replace(b"\n", b"\r\n")]
    return any(hashlib.sha256(spelling).hexdigest() == remote.sha256 for spelling in spellings)


def _download(remote: RemoteFile) -> bytes:
    if not downloads_allowed():
        raise _DownloadError("VITLAB_DOWNLOAD=0 turns downloads off")
    answered = threading.Event()
    result: Future[bytes] = Future()

    def work() -> None:
        try:
            result.set_result(_receive(remote.url, answered))
        except Exception as error:
            result.set_exception(error)
        answered.set()

    # A socket's time-out leaves out the name look-up and starts anew for each of a host's addresses.
    # A daemon thread can be abandoned instead.
    threading.Thread(target=work, daemon=True).start()
    try:
        if not answered.wait(SILENCE_SECONDS):
            raise TimeoutError
        content = result.result()
    except (OSError, HTTPException, ValueError) as error:
        raise _DownloadError(_cause(error)) from error
    if hashlib.sha256(content).hexdigest() != remote.sha256:
        raise _DownloadError("what arrived has the wrong SHA-256, as when a network shows its login page")
    return content


def _receive(url: str, answered: threading.Event) -> bytes:
    deadline = time.monotonic() + TOTAL_SECONDS
    content = bytearray()
    # A new opener, since urlopen's shared one keeps the proxy settings of its first call.
    with urllib.request.build_opener().open(url, timeout=SILENCE_SECONDS) as response:
        answered.set()
        while chunk := response.read1(2**16):
            content += chunk
            if len(content) > MAX_BYTES:
                raise _DownloadError(f"the server sent more than the limit of {MAX_BYTES // 2**20} MiB")
            if time.monotonic() > deadline:
                raise _DownloadError(f"it took longer than {TOTAL_SECONDS:g} s")
        if len(content) < int(response.headers.get("Content-Length", 0)):
            raise IncompleteRead(b"")
    return bytes(content)


def _cause(error: Exception) -> str:
    if isinstance(error, urllib.error.HTTPError):
        error.close()
        return f"the server answered HTTP {error.code} {error.reason}"
    if isinstance(error, IncompleteRead | ConnectionResetError):
        return "the connection was cut before the end"
    reason = error.reason if isinstance(error, urllib.error.URLError) else error
    if isinstance(reason, TimeoutError):
        return f"the server was silent for {SILENCE_SECONDS:g} s"
    return f"the connection failed ({getattr(reason, 'strerror', None) or reason})"
