"""Where vitlab looks for its inputs and keeps its cache."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def user_path(path: str | Path) -> Path:
    """Return `path` with a leading ~ expanded.

    A ~name of no known user is left as it is, where `Path.expanduser` would raise.
    """
    return Path(os.path.expanduser(path))  # noqa: PTH111


def data_dir() -> Path | None:
    """Return the folder `VITLAB_DATA`, if it is set. It is searched first and never written to."""
    value = os.environ.get("VITLAB_DATA")
    return user_path(value) if value else None


def cache_dir() -> Path:
    value = os.environ.get("VITLAB_CACHE")
    return user_path(value) if value else user_cache_path("vitlab", appauthor=False)


def downloads_allowed() -> bool:
    return os.environ.get("VITLAB_DOWNLOAD", "1").strip().lower() not in {"0", "false", "no", "off"}


def conf_dir() -> Path:
    """Return the folder of the bundled configs: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    bundled = package / "conf"
    return bundled if bundled.is_dir() else package.parent / "conf"
