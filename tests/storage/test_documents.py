import pytest

from vitlab.errors import VitlabError
from vitlab.storage.documents import read_document


@pytest.mark.parametrize(
    ("name", "content", "value"),
    [
        ("a.yaml", "a: 010\nb: 6e6\nc: 3:4\nd: 08", {"a": 10, "b": 6e6, "c": "3:4", "d": 8}),
        ("a.yaml", "a: 2024-13-45", {"a": "2024-13-45"}),
        ("a.yaml", "a: &x {b: 1, c: 1}\nd: {<<: *x, c: 2}", {"a": {"b": 1, "c": 1}, "d": {"b": 1, "c": 2}}),
        ("a.yaml", "---\na: !!python/tuple [3, 4]\n---\n", {"a": [3, 4]}),
        ("a.json", '{"a": "猫", "b": 0.1, "c": Infinity}', {"a": "猫", "b": 0.1, "c": float("inf")}),
        ("a.yaml", "a:\n\u00a0\u00a0b:\u00a064", {"a": {"b": 64}}),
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
        ("a.yaml", "a: 1\nb: 2\na: 3", 'line 3: .*duplicate key "a"'),
        ("a.json", '{"a": 1,\n"a": 2}', "line 2: .*same key twice"),
        ("a.yaml", "a:\n\tb: 1", "line 2: .*not tabs"),
        ("a.json", '{"a": 1,\n"b": 75,3,\n"c": 1}', "line 2: not valid JSON"),
        ("a.json", '{"a": \n[1,', "line 2: not valid JSON"),
        ("a.yaml", "a: !!python/name:builtins.len", "line 1: not valid YAML"),
        ("a.yaml", "a: !!bool maybe", "not valid YAML"),
        ("a.yaml", "a: 1\n---\na: 2", "2 YAML documents"),
        ("a.yaml", "# only this", "is empty"),
        ("a.yaml", "a: &a [*a]", "nested more than 32"),
        pytest.param("a.yaml", ALIAS_BOMB, "aliases expanded", id="aliases"),
        pytest.param("a.yaml", "[" * 5000, "recursion depth", id="deep YAML"),
        pytest.param("a.json", "[" * 40 + "]" * 40, "nested", id="deep JSON"),
        pytest.param("a.json", "9" * 5000, "not valid JSON", id="long number"),
        pytest.param("a.json", "[" * 500_000, "not valid JSON", id="very deep JSON"),
        pytest.param("a.yaml", "- 1\n" * 1_000_001, "limit of 4,000,000", id="long YAML"),
    ],
)
def test_broken_documents(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(VitlabError, match=f"{name}: .*{cause}"):
        read_document(tmp_path / name)
