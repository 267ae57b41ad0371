"""The error that users see, and the wording shared by its messages."""

import sys
from collections.abc import Iterable
from difflib import get_close_matches


class VitlabError(Exception):
    """Bad input. The message is one line that names the key or file, the cause and the way out."""

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(line.strip() for line in message.splitlines()))


class UnavailableError(VitlabError):
    """A file is nowhere on this machine and could not be downloaded."""


def unknown_name(kind: str, name: object, choices: Iterable[str]) -> str:
    """Say that `name` is no valid `kind`, with the nearest valid name and then all of them."""
    valid = list(choices)
    nearest = get_close_matches(str(name).lower(), valid, n=1, cutoff=0.7)
    hint = f" (did you mean {nearest[0]}?)" if nearest else ""
    return f"unknown {kind} {name!r}{hint}; valid choices: {', '.join(valid)}"


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def is_out_of_memory(error: Exception) -> bool:
    torch = sys.modules.get("torch")  # too slow to import, and without it there is no such error
    return torch is not None and isinstance(error, torch.OutOfMemoryError)


def error_message(error: Exception) -> str:
    """Return the line that the user sees for a fault of the system."""
    if is_out_of_memory(error):
        return "the device is out of memory; free some, or lower this task's batch size"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)
