"""The docs' example of a family's networks, loaded as a user's module."""

import importlib
import re
import sys
from pathlib import Path

import pytest

from vitlab.spaces.registry import families

BLOCKS = {
    name: text
    for page in (Path(__file__).parents[2] / "docs").glob("extending*.md")
    for name, text in re.findall(r"```\w+\n# (\S+)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
}


@pytest.fixture
def load_convs(tmp_path, monkeypatch):
    """A function that imports the example afresh from a folder, with `extra` source after it."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        families().pop("convs", None)
        sys.modules.pop("my_convs", None)

    def load(extra="", folder="code"):
        forget()
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "my_convs.py").write_text(BLOCKS["my_convs.py"] + extra)
        monkeypatch.syspath_prepend(tmp_path / folder)
        return importlib.import_module("my_convs")

    yield load
    forget()


@pytest.fixture
def convs(load_convs):
    return load_convs()
