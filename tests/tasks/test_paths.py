import pytest

from tests.e2e.miniature import QUIET, SPACE, TABLE
from vitlab.storage.locations import cache_dir, data_dir, user_path

FOLDER = "~no such user"


def test_only_a_known_home_is_expanded(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert user_path("~/a") == tmp_path / "a"
    for name in ("VITLAB_DATA", "VITLAB_CACHE"):
        monkeypatch.setenv(name, FOLDER)
    assert str(data_dir()) == str(cache_dir()) == FOLDER


@pytest.mark.parametrize(
    "keys",
    [
        ("benchmark=file", f"benchmark.path={FOLDER}/table.csv"),
        ("benchmark=none", "benchmark.limit=3", f"supernet={FOLDER}/space.yaml"),
        (f"arch={FOLDER}/table.csv",),
    ],
)
def test_a_name_may_start_with_a_tilde(tmp_path, command, keys):
    (tmp_path / FOLDER).mkdir()
    (tmp_path / FOLDER / "table.csv").write_text(TABLE)
    (tmp_path / FOLDER / "space.yaml").write_text(SPACE)
    command(*keys, "proxy.engine=closed_form", *QUIET).succeeded()
