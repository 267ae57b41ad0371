import os
from pathlib import Path

import pytest
from hypothesis import settings

# Tests run side by side, and the threads of one would spin while they wait for another's core.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

DATA = Path(os.environ["VITLAB_DATA"]).resolve() if os.environ.get("VITLAB_DATA") else None

# Folders, files and tests that `make check` leaves out: whole commands, several processes and long searches.
SLOW = (
    "e2e",
    "tasks",
    "test_devices.py",
    "test_public_api.py::test_the_example_runs",
    "benchmarks/test_limits.py",
    "calibration/test_module.py::test_both_stages_train",
    "data/test_archives.py::test_the_cifar_subset",
    "data/test_probe.py::test_gaussian_images_need_no_image_library",
    "experiments/test_gpu_check.py",
    "experiments/test_paper_tables.py::test_scores_are_those_of_the_command",
    "experiments/test_rankers.py",
    "models/test_classifier.py::test_autoformer_needs_no_timm",
    "models/test_exporting.py",
    "models/test_latency.py",
    "models/test_portable.py",
    "pretrained/test_networks.py::test_a_cut_reloads_without_its_backbone_and_exports_for_any_batch",
    "proxies/test_inherited.py",
    "proxies/test_module.py",
    "proxies/test_recommended.py",
    "search/test_optimum.py",
    "search/test_strategies.py",
    "training/test_classifier.py",
    "training/test_resuming.py",
)


def pytest_collection_modifyitems(items):
    for item in items:
        file = item.path.relative_to(Path(__file__).parent)
        if any(
            place in SLOW
            for place in (file.parts[0], file.as_posix(), f"{file.as_posix()}::{item.originalname}")
        ):
            item.add_marker(pytest.mark.slow)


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
