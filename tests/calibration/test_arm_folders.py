import vitlab
from vitlab.calibration.arm_folders import training_code_sha256


def test_the_code_checksum_follows_a_moved_file(tmp_path, monkeypatch):
    monkeypatch.setattr(vitlab, "__file__", str(tmp_path / "__init__.py"))
    checksum = training_code_sha256.__wrapped__
    (source := tmp_path / "fitting.py").write_text("RATE = 1")
    before = checksum()
    (tmp_path / "train").mkdir()
    source = source.rename(tmp_path / "train/loop.py")
    assert checksum() == before
    source.write_text("RATE = 2")
    assert checksum() != before
