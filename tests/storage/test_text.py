import pytest

from vitlab.errors import VitlabError
from vitlab.storage import text
from vitlab.storage.text import read_document, read_text


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", "\r\r\n"])
def test_encodings_and_line_ends_give_the_same_text(tmp_path, encoding, line_end):
    path = tmp_path / "a.txt"
    path.write_bytes(f"café{line_end}3–4{line_end}".encode(encoding))
    assert read_text(path) == "café\n3–4\n"


def test_pasted_text_is_made_plain_and_keeps_its_line_numbers(tmp_path):
    path = tmp_path / "a.txt"
    path.write_bytes("```yaml\n\x1b[32ma:\u00a0７５．３\x1b[0m\n```\n".encode())
    assert read_text(path) == "\na: 75.3\n\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"\xef\xbb\xbf \r\n", "is empty"),
        (b"\x89PNG\r\n\x1a\n\x00\x00", "is not text"),
        (b"\xff\xfea\x00b", "encoding is damaged"),
        (b"PK\x03\x04rest", "save it as CSV"),
        (b"x" * 101, "larger than the limit"),
    ],
)
def test_files_that_hold_no_text(tmp_path, monkeypatch, content, cause):
    monkeypatch.setattr(text, "MAX_BYTES", 100)
    path = tmp_path / "a.txt"
    path.write_bytes(content)
    with pytest.raises(VitlabError, match=f"a.txt: .*{cause}"):
        read_text(path)


def test_paths_that_are_no_readable_file(tmp_path):
    with pytest.raises(VitlabError, match="is a folder"):
        read_text(tmp_path)
    with pytest.raises(VitlabError, match="absent: no such file"):
        read_text(tmp_path / "absent")
    with pytest.raises(VitlabError, match="cannot be read"):
        read_text(tmp_path / ("x" * 1000))


@pytest.mark.parametrize(
    ("name", "content", "value"),
    [
        ("a.yaml", "a: 010\nb: 6e6\nc: 3:4\nd: 08", {"a": 10, "b": 6e6, "c": "3:4", "d": 8}),
        ("a.yaml", "a: 2024-13-45", {"a": "2024-13-45"}),
        ("a.yaml", "a: &x {b: 1, c: 1}\nd: {<<: *x, c: 2}", {"a": {"b": 1, "c": 1}, "d": {"b": 1, "c": 2}}),
        ("a.yaml", "---\na: !!python/tuple [3, 4]\n---\n", {"a": [3, 4]}),
        ("a.txt", '{\n\t"a": 1e3\n}', {"a": 1000}),
        ("a.json", '// note\n{"a": [1, 2,], /* x */ "b": "// #,]",}', {"a": [1, 2], "b": "// #,]"}),
    ],
)
def test_documents(tmp_path, name, content, value):
    (tmp_path / name).write_text(content)
    assert read_document(tmp_path / name) == value


ALIAS_BOMB = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(25))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.yaml", "a: 1\nb: 2\na: 3", "line 3: the key 'a' was already given on line 1"),
        ("a.json", '{"a": 1,\n"a": 2}', "line 2: the key 'a'"),
        ("a.yaml", "a:\n\tb: 1", "line 2: .*not tabs"),
        ("a.json", '{"a": 1,\n"b": 75,3}', "line 2, column 9: not valid JSON"),
        ("a.json", '{"a": [1,', "ends too early"),
        ("a.yaml", "a: !!python/name:builtins.len", "line 1: not valid YAML"),
        ("a.yaml", "a: !!bool maybe", "not valid YAML"),
        ("a.yaml", "a: 1\n---\na: 2", "2 YAML documents"),
        ("a.yaml", "# only this", "is empty"),
        ("a.yaml", "a: &a [*a]", "lies inside"),
        pytest.param("a.yaml", ALIAS_BOMB, "aliases expanded", id="aliases"),
        pytest.param("a.yaml", "[" * 5000, "nest", id="deep YAML"),
        pytest.param("a.json", "[" * 40 + "]" * 40, "nested", id="deep JSON"),
        pytest.param("a.json", "9" * 5000, "digits", id="long number"),
    ],
)
def test_broken_documents(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(VitlabError, match=f"{name}: .*{cause}"):
        read_document(tmp_path / name)
