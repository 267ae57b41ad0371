import errno
import json
import math
import os

import pytest
import torch

from vitlab.errors import VitlabError
from vitlab.storage.atomic import atomic_file, write_bytes, write_json, write_text


@pytest.fixture
def old(tmp_path):
    (tmp_path / "result").write_bytes(b"old")
    return tmp_path / "result"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_folders_are_made_and_nothing_else_is_left(tmp_path):
    write_bytes(tmp_path / "a" / "b" / "result", b"new")
    assert contents(tmp_path / "a" / "b") == {"result": b"new"}


def test_readers_see_the_old_file_until_the_end(old):
    with atomic_file(old) as file:
        file.write(b"new")
        file.flush()
        assert old.read_bytes() == b"old"
    assert contents(old.parent) == {"result": b"new"}


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_interrupted_write_changes_nothing(old, error):
    with pytest.raises(error), atomic_file(old) as file:
        file.write(b"half")
        raise error
    assert contents(old.parent) == {"result": b"old"}


def test_a_full_disk_is_reported_and_changes_nothing(old, monkeypatch):
    def fsync(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(VitlabError, match="result: cannot be written: No space left"):
        write_bytes(old, b"new")
    assert contents(old.parent) == {"result": b"old"}


def test_two_writers_do_not_mix(old):
    with atomic_file(old) as slow:
        slow.write(b"slow")
        write_bytes(old, b"quick and longer")
    assert contents(old.parent) == {"result": b"slow"}


def test_a_file_or_a_folder_in_the_way(old):
    with pytest.raises(VitlabError, match="cannot be written"):
        write_bytes(old / "below", b"new")
    (old.parent / "folder").mkdir()
    with pytest.raises(VitlabError, match="cannot be written"):
        write_bytes(old.parent / "folder", b"new")
    assert {path.name for path in old.parent.iterdir()} == {"result", "folder"}


def test_text_is_utf8_even_with_an_undecodable_file_name_in_it(old):
    write_text(old, "ρ of \udcff.png")
    assert old.read_bytes().decode() == "ρ of \\udcff.png"


def test_json_is_strict(old):
    write_json(old, {"spearman": 0.1 + 0.2})
    with pytest.raises(ValueError, match="JSON"):
        write_json(old, {"spearman": math.nan})
    assert json.loads(old.read_text()) == {"spearman": 0.1 + 0.2}


@pytest.mark.parametrize("room", [0, 5_000, 200_000])
def test_a_disk_that_fills_within_a_checkpoint(old, room):
    resource, before = pytest.importorskip("resource"), old.read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(VitlabError, match="cannot be written: File too large"), atomic_file(old) as file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            torch.save([torch.zeros(1_000), torch.zeros(100_000)], file)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert old.read_bytes() == before and list(old.parent.iterdir()) == [old]
