"""A checksum of the code that a forward-pass score depends on, for the cache's key."""

from functools import cache
from importlib.metadata import version
from pathlib import Path

from vitlab.storage.checksums import file_sha256, value_sha256

# No cached number passes through these, so a change to one leaves the cache valid.
_UNCACHED = ("catalogue", "closed_form", "combining", "module", "recommended", "spectra")
_NETWORK_SOURCES = (
    *("models/autoformer", "models/relative_attention", "models/pit", "models/seeding", "models/features"),
    *("models/tapping", "spaces/architecture", "spaces/shapes", "spaces/costs"),
    *("spaces/autoformer/architecture", "spaces/pit/architecture"),
)


@cache
def code_sha256() -> str:
    """Of the source and libraries that compute a score, so that editing a measure cannot serve stale ones."""
    package = Path(__file__).resolve().parents[1]
    sources = [path for path in sorted((package / "proxies").rglob("*.py")) if path.stem not in _UNCACHED]
    sources += [package / f"{name}.py" for name in _NETWORK_SOURCES]
    return value_sha256([*map(file_sha256, sources), *map(version, ("torch", "timm", "numpy"))])
