import pytest

from vitlab.errors import VitlabError
from vitlab.runtime.run_folder import RunFolder
from vitlab.storage.checksums import file_sha256

CONFIG = {"proxy": {"u": 4}, "logger": {"name": "wandb"}}


def begun(path, config=CONFIG, inputs=None, check_config=lambda record: None):
    folder = RunFolder(path, config)
    try:
        folder.claim(inputs or {}, check_config)
    finally:
        folder.release()
    return folder


def test_a_second_claim_continues_the_run_if_its_record_passes(tmp_path):
    records = []
    assert not begun(tmp_path, check_config=records.append).resumed
    (tmp_path / ".scores.csv.1.partial").touch()
    assert begun(tmp_path, check_config=records.append).resumed
    assert [record["config"] for record in records] == [CONFIG]
    assert not list(tmp_path.glob("*.partial"))


def test_changed_inputs_are_refused(tmp_path):
    table = tmp_path / "table.csv"
    table.write_text("old")
    inputs = {"table": {"path": str(table), "sha256": file_sha256(table)}, "images": {"sha256": "a"}}
    begun(tmp_path, inputs=inputs)
    with pytest.raises(VitlabError, match="images differed"):
        begun(tmp_path, inputs=inputs | {"images": {"sha256": "b"}})
    table.write_text("new")
    with pytest.raises(VitlabError, match="earlier version"):
        begun(tmp_path, inputs=inputs | {"table": {"path": str(table), "sha256": file_sha256(table)}})
    assert begun(tmp_path, inputs=inputs | {"added later": {"sha256": "c"}}).resumed


def test_one_job_at_a_time(tmp_path):
    first = RunFolder(tmp_path, CONFIG)
    first.claim({}, lambda record: None)
    with pytest.raises(VitlabError, match="another job is running"):
        begun(tmp_path)
    first.release()
    assert begun(tmp_path).resumed


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("model.ckpt", "mine", "would be lost"),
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
