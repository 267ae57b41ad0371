"""Search spaces on disk: the bundled ones and a user's own."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from vitlab.errors import VitlabError, unknown_name
from vitlab.spaces.dialects import refuse_other_family
from vitlab.spaces.space import Space
from vitlab.spaces.space_fields import WEIGHT_KEYS, parse_space
from vitlab.storage.documents import read_document
from vitlab.storage.locations import conf_dir, user_path
from vitlab.storage.places import located


@cache
def bundled_spaces() -> Mapping[str, Space]:
    documents = [read_document(path) for path in sorted((conf_dir() / "supernet").glob("*.yaml"))]
    return {document["name"]: parse_space(document) for document in documents if "family" in document}


def bundled_name(space: Space) -> str | None:
    """Return the name of the bundled space that equals `space` in all but its name."""
    bundled: Mapping[str, Any] = bundled_spaces()  # each is a dataclass
    return next((name for name, own in bundled.items() if replace(own, name=space.name) == space), None)


def load_space(source: str | Path) -> Space:
    """Return a bundled space by its name, or the space in a file."""
    bundled, path = bundled_spaces(), user_path(source)
    if source in bundled:
        return bundled[str(source)]
    if not path.suffix and not path.exists():
        raise VitlabError(unknown_name("space", str(source), bundled))
    document = read_document(path)
    with located(path):
        refuse_other_family(document if isinstance(document, dict) else {})
        space = parse_space(document, default_name=path.stem)
        for key in WEIGHT_KEYS:  # a copy of a bundled file has them unset
            if document.get(key) not in (None, "auto"):
                raise VitlabError(f"a space file does not choose weights; give supernet.{key} in the command")
    return space
