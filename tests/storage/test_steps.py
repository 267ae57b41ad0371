from operator import itemgetter

import pytest

from vitlab.errors import VitlabError
from vitlab.storage.steps import Steps

SIZES = itemgetter("sizes")


def test_a_step_is_computed_once_and_always_comes_from_its_file(tmp_path):
    calls = []

    def compute():
        calls.append(1)
        return {"sizes": (1, 2)}

    found = [Steps(tmp_path).within("a").once("sizes.json", compute, SIZES) for _ in range(2)]
    assert (found, len(calls)) == ([[1, 2], [1, 2]], 1)
    Steps(tmp_path / "a").discard("sizes.json")
    assert Steps(tmp_path / "a").read("sizes.json", SIZES) is None


def test_another_process_touches_no_file_and_gets_the_answers_of_the_first(tmp_path):
    sent = []
    first = Steps(tmp_path / "first", True, lambda value: sent.append(value) or value)
    other = Steps(tmp_path / "other", False, lambda _: sent.pop(0))
    assert first.once("a.json", lambda: {"sizes": 1}, SIZES) == 1
    assert other.once("a.json", lambda: {"sizes": 2}, SIZES) == 1
    assert not sent and not other.folder.exists()


def test_a_failed_write_leaves_the_step_before_it(tmp_path):
    steps = Steps(tmp_path)
    steps.write("a.json", {"sizes": 1})
    with pytest.raises(ZeroDivisionError):
        steps.save("a.json", lambda file: file.write(b"{") / 0)
    assert steps.read("a.json", SIZES) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["a.json"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"format": 3, "sizes": 1}', "format 3, from a newer vitlab"),
        ('{"format": 1}', "is damaged; delete it"),
        ('{"format": 1, "si', "is damaged; delete it"),
    ],
)
def test_a_newer_or_damaged_step_is_refused(tmp_path, text, cause):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(VitlabError, match=f"a.json.*{cause}"):
        Steps(tmp_path).read("a.json", SIZES, version=2)
