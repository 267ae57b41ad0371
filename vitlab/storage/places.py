"""Errors that say in which file, and where in it, the cause lies."""

from collections.abc import Iterator
from contextlib import contextmanager

from vitlab.errors import VitlabError


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put `place`, if there is one, in front of any `VitlabError` raised in the block."""
    try:
        yield
    except VitlabError as error:
        if not place:
            raise
        raise VitlabError(f"{place}: {error}") from error
