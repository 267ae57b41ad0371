import pytest

from vitlab.errors import VitlabError
from vitlab.runtime.run_folder import RunFolder
from vitlab.storage.checksums import file_sha256

CONFIG = {"proxy": {"u": 4}, "logger": {"name": "wandb"}}


def begun(path, config=CONFIG, inputs=None):
    folder = RunFolder(path, config)
    try:
        folder.claim([], inputs or {}, {})
    finally:
        folder.release()
    return folder


def test_another_logger_or_a_new_key_continues_the_run(tmp_path):
    assert not begun(tmp_path).resumed
    (tmp_path / ".scores.csv.1.partial").touch()
    assert begun(tmp_path, {"proxy": {"u": 4, "new": 1}, "logger": {"name": "csv"}}).resumed
    assert not list(tmp_path.glob("*.partial"))


@pytest.mark.parametrize(("proxy", "words"), [({"u": 2}, "proxy.u=4, not 2"), ({}, "proxy.u=4, not unset")])
def test_a_changed_or_removed_key_is_refused(tmp_path, proxy, words):
    begun(tmp_path)
    with pytest.raises(VitlabError, match=words):
        begun(tmp_path, CONFIG | {"proxy": proxy})


def test_changed_inputs_are_refused(tmp_path):
    table = tmp_path / "table.csv"
    table.write_text("old")
    inputs = {"table": {"path": str(table), "sha256": file_sha256(table)}, "images": {"sha256": "a"}}
    begun(tmp_path, inputs=inputs)
    with pytest.raises(VitlabError, match="images differed"):
        begun(tmp_path, inputs=inputs | {"images": {"sha256": "b"}})
    table.write_text("new")
    with pytest.raises(VitlabError, match="earlier version"):
        RunFolder(tmp_path, CONFIG).finished_result()


def test_one_job_at_a_time(tmp_path):
    first = RunFolder(tmp_path, CONFIG)
    first.claim([], {}, {})
    with pytest.raises(VitlabError, match="another job is running"):
        begun(tmp_path)
    first.release()
    assert begun(tmp_path).resumed


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("scores.csv", "mine", "would be lost"),
        ("run.json", "{", "damaged"),
        ("run.json", '{"format": 1}', "damaged"),
        ("run.json", '{"format": 2}', "newer vitlab"),
    ],
)
def test_files_of_others_are_not_overwritten(tmp_path, name, content, words):
    (tmp_path / name).write_text(content)
    with pytest.raises(VitlabError, match=words):
        begun(tmp_path)
    assert (tmp_path / name).read_text() == content
