import shutil
import subprocess
import sys

import pytest

from tests.e2e.commands import ROOT, read_result, run, run_folders
from vitlab import __version__

MARKED_VERSION, MARKED_SEED = f"{__version__}+installed", 4242
PIP = (sys.executable, "-m", "pip", "--disable-pip-version-check", "--no-cache-dir")
OFFLINE = ("--no-deps", "--no-build-isolation", "--no-index")


def call(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder).as_posix() for path in paths}


@pytest.fixture
def source(tmp_path):
    """The working tree, with marks in its code and its configs that tell it from the checkout."""
    copy = tmp_path / "source"
    for name in ("vitlab", "conf"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    for name, old, new in (
        ("vitlab/__init__.py", f'"{__version__}"', f'"{MARKED_VERSION}"'),
        ("conf/config.yaml", "\nseed: 0", f"\nseed: {MARKED_SEED}"),
    ):
        (copy / name).write_text(
            (copy / name).read_text(encoding="utf-8").replace(old, new), encoding="utf-8"
        )
    return copy


def as_wheel(source):
    call(*PIP, "wheel", *OFFLINE, "--wheel-dir", "dist", ".", cwd=source)
    (wheel,) = source.glob("dist/*.whl")
    return str(wheel)


def as_repository(source):
    if not shutil.which("git"):
        pytest.skip("needs git")
    author = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false")
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Everything"]):
        call("git", *author, *arguments, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("packaged", [as_wheel, as_repository])
def test_an_installed_copy_runs_the_main_job(tmp_path, source, packaged):
    site, empty = tmp_path / "site", tmp_path / "empty"
    call(*PIP, "install", *OFFLINE, "--no-compile", "--target", site, packaged(source), cwd=tmp_path)
    configs = {f"conf/{name}" for name in files_in(source / "conf")}
    assert files_in(site / "vitlab") == files_in(source / "vitlab") | configs
    shutil.rmtree(source)

    empty.mkdir()
    overrides = ("+experiment=proxy_tiny", "benchmark.limit=3", "logger=none")
    run(*overrides, cwd=empty, env={"PYTHONPATH": site}, python=[]).succeeded()
    (result,) = map(read_result, run_folders(empty))
    assert (result["metrics"]["n"], result["details"]["engine"]) == (3, "forward")
    assert result["provenance"]["versions"]["vitlab"] == MARKED_VERSION
    assert result["provenance"]["seed"] == MARKED_SEED
