import pytest

from vitlab.calibration import arm_folders
from vitlab.storage.checksums import file_sha256
from vitlab.tasks.search import latency_table


@pytest.mark.parametrize(
    ("module", "key", "source"),
    [
        (latency_table, latency_table.timing_code_sha256, "models/latency.py"),
        (arm_folders, arm_folders.training_code_sha256.__wrapped__, "train/fitting.py"),
    ],
)
def test_an_edit_to_the_code_changes_the_key(monkeypatch, module, key, source):
    before = key()
    monkeypatch.setattr(
        module, "file_sha256", lambda path: "edit" if path.match(source) else file_sha256(path)
    )
    assert key() != before
