"""Published files: found on this machine or downloaded, and always checked."""

import codecs
import hashlib
import multiprocessing
from dataclasses import dataclass
from http.client import HTTPException, HTTPResponse
from multiprocessing.pool import ThreadPool
from pathlib import Path
from urllib.request import build_opener

from vitlab.errors import UnavailableError, VitlabError
from vitlab.storage.atomic import write_bytes
from vitlab.storage.locations import cache_dir, data_dir, downloads_allowed
from vitlab.storage.text import MAX_BYTES, read_bytes

SILENCE_SECONDS = 8.0
TOTAL_SECONDS = 60.0


@dataclass(frozen=True)
class RemoteFile:
    """A published file. `relative_path` is its place under `VITLAB_DATA` and in the cache."""

    url: str
    sha256: str
    relative_path: str

    def matches(self, content: bytes) -> bool:
        """Return whether `content` is this file."""
        spellings = [content]
        if self.relative_path.endswith(".json"):
            # Git on Windows changes line ends, and editors add a byte-order mark. Neither changes a value.
            plain = content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
            spellings += [plain, plain.replace(b"\n", b"\r\n")]
        return any(hashlib.sha256(spelling).hexdigest() == self.sha256 for spelling in spellings)


def fetch(remote: RemoteFile) -> Path:
    """Return a checked copy of `remote` from `VITLAB_DATA` or the cache, downloading it if need be."""
    cached = cache_dir() / remote.relative_path
    provided = data / remote.relative_path if (data := data_dir()) else None
    if provided and provided.exists():
        if not remote.matches(read_bytes(provided)):
            raise VitlabError(
                f"{provided}: is damaged: its SHA-256 is not {remote.sha256}; "
                f"remove it, or replace it with {remote.url}"
            )
        return provided
    if cached.exists() and remote.matches(read_bytes(cached)):
        return cached
    try:
        # No lock: two processes at once each rename a whole, checked file into place.
        write_bytes(cached, _download(remote))
    except (OSError, HTTPException, ValueError, multiprocessing.TimeoutError) as error:
        cause = str(error) or "the server was silent or too slow"
        if cached.exists():
            raise VitlabError(
                f"{cached}: is damaged and was not downloaded again: {cause}; replace it with {remote.url}"
            ) from error
        raise UnavailableError(
            f"{cached.name} is not on this machine and was not downloaded: {cause}; "
            f"get it from {remote.url} and save it as {provided or cached}"
        ) from error
    return cached


def _download(remote: RemoteFile) -> bytes:
    if not downloads_allowed():
        raise OSError("VITLAB_DOWNLOAD=0 turns downloads off")
    # A socket's time-out leaves out the name look-up and starts anew for each of a host's addresses.
    # A pool's thread can be abandoned instead.
    with ThreadPool(1) as pool:
        response = pool.apply_async(build_opener().open, (remote.url, None, SILENCE_SECONDS))
        content = pool.apply_async(_body, (response.get(SILENCE_SECONDS),)).get(TOTAL_SECONDS)
    if not remote.matches(content):
        raise OSError("what arrived has the wrong SHA-256, as after a cut connection or from a login page")
    return content


def _body(response: HTTPResponse) -> bytes:
    with response:
        return response.read(MAX_BYTES)
