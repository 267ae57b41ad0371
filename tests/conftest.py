import os
from pathlib import Path

import pytest
from hypothesis import settings

# Tests run side by side, and the threads of one would spin while they wait for another's core.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

DATA = Path(os.environ["VITLAB_DATA"]).resolve() if os.environ.get("VITLAB_DATA") else None


@pytest.fixture(autouse=True)
def isolated_environment(tmp_path_factory, monkeypatch):
    """No test sees the user's data, cache or W&B login, or reaches the network."""
    scratch = tmp_path_factory.mktemp("environment")
    for name in list(os.environ):
        if name.startswith(("VITLAB_", "WANDB_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("VITLAB_CACHE", str(scratch / "cache"))
    monkeypatch.setenv("VITLAB_DOWNLOAD", "0")
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("NETRC", str(scratch / "netrc"))
    for kind in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"WANDB_{kind}_DIR", str(scratch / "wandb"))


@pytest.fixture(scope="session")
def data_file():
    """Find a file of third-party data, or skip the test."""

    def find(relative):
        if DATA is None or not (DATA / relative).exists():
            pytest.skip(f"needs {relative} under VITLAB_DATA")
        return DATA / relative

    return find


@pytest.fixture
def published(data_file, monkeypatch):
    """The published accuracy tables can be found."""
    monkeypatch.setenv("VITLAB_DATA", str(data_file("benchmarks").parent))
