import math
from concurrent.futures import ThreadPoolExecutor

import pytest

from vitlab.storage.cache import NumberCache

CONTEXT = {"seed": 0, "images": "abc"}


@pytest.fixture
def cache(tmp_path):
    return NumberCache(tmp_path, CONTEXT)


def test_numbers_come_back_exactly(cache, tmp_path):
    cache.write(["a", "b"], {"x": [0.1 + 0.2, 1e-300], "y": [-2.0, math.inf]})
    found = NumberCache(tmp_path, dict(reversed(CONTEXT.items()))).rows(["y", "x", "y"])
    assert found == {"a": {"x": 0.1 + 0.2, "y": -2.0}, "b": {"x": 1e-300, "y": math.inf}}


def test_a_row_needs_all_its_columns_from_whichever_writes(cache):
    cache.write(["a", "b"], {"x": [1.0, 2.0]})
    cache.write(["b", "c"], {"y": [3.0, 4.0]})
    assert cache.rows(["x", "y"]) == {"b": {"x": 2.0, "y": 3.0}}
    assert cache.rows(["z"]) == {}


@pytest.mark.parametrize("change", [{"seed": 1}, {"seed": "0"}, {"pick": None}])
def test_another_context_sees_nothing(cache, tmp_path, change):
    cache.write(["a"], {"x": [1.0]})
    assert NumberCache(tmp_path, CONTEXT | change).rows(["x"]) == {}


def test_reading_creates_nothing(cache, tmp_path):
    assert cache.rows(["x"]) == {}
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "damage",
    [lambda content: b"", lambda content: content[:-3], lambda content: content.replace(b"1.5", b"7.5")],
    ids=["emptied", "cut short", "one digit"],
)
def test_a_damaged_entry_is_dropped_alone(cache, damage, caplog):
    cache.write(["a"], {"x": [1.5]})
    (entry,) = cache.folder.iterdir()
    cache.write(["b"], {"x": [2.5]})
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.rows(["x"]) == {"b": {"x": 2.5}}
    assert not entry.exists()
    assert "damaged" in caplog.text


def test_a_killed_writers_remains_are_ignored(cache):
    cache.write(["a"], {"x": [1.0]})
    (cache.folder / ".entry.json.1234.partial").write_text('{"rows": ["b"], "col')
    (cache.folder / "folder.json").mkdir()
    assert cache.rows(["x"]) == {"a": {"x": 1.0}}


def test_writers_and_readers_need_no_lock(cache, tmp_path):
    def job(number):
        own = NumberCache(tmp_path, CONTEXT)
        own.write([str(number // 2)], {"x": [number // 2]})  # each entry has two writers
        return own.rows(["x"])[str(number // 2)]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(job, range(24))) == [{"x": number // 2} for number in range(24)]
    assert cache.rows(["x"]) == {str(number): {"x": number} for number in range(12)}


def test_an_unwritable_cache_warns_once(tmp_path, caplog):
    (tmp_path / "file").touch()
    cache = NumberCache(tmp_path / "file", CONTEXT)
    for row in "ab":
        cache.write([row], {"x": [1.0]})
    assert cache.rows(["x"]) == {}
    assert caplog.text.count("VITLAB_CACHE") == 1
