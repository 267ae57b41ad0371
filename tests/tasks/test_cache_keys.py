import pytest

from vitlab.calibration import arm_folders
from vitlab.proxies import fingerprint
from vitlab.storage.checksums import file_sha256


@pytest.mark.parametrize(
    ("module", "key", "source"),
    [
        (fingerprint, fingerprint.code_sha256.__wrapped__, "models/latency.py"),
        (arm_folders, arm_folders.training_code_sha256.__wrapped__, "train/fitting.py"),
    ],
)
def test_an_edit_to_the_code_changes_the_key(monkeypatch, module, key, source):
    before = key()
    monkeypatch.setattr(
        module, "file_sha256", lambda path: "edit" if path.match(source) else file_sha256(path)
    )
    assert key() != before
