import pytest

from tests.e2e.commands import run_here


@pytest.fixture
def command(tmp_path):
    def command(*overrides, folder="run"):
        return run_here(*overrides, f"hydra.run.dir={folder}", cwd=tmp_path)

    return command
