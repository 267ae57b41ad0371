import json

import pytest

import vitlab
from vitlab.benchmarks import records
from vitlab.benchmarks.architecture_files import read_architectures
from vitlab.benchmarks.reading import read_table
from vitlab.errors import VitlabError
from vitlab.storage import text

ARCHS = [f"autoformer:d{width}:h1:r2" for width in (32, 64, 96)]
ROWS = [{"arch": arch, "accuracy": 50} for arch in ARCHS]
FORMS = {
    "rows.csv": "arch,accuracy\n\n" + "".join(f"{arch},50\n,\n" for arch in ARCHS),
    "rows.json": json.dumps(ROWS),
    "rows.jsonl": "\n".join(map(json.dumps, ROWS)),
    "keyed.json": json.dumps(dict(enumerate(ROWS))),
    "columns.json": json.dumps({"arch": ARCHS, "accuracy": [50] * 3}),
    "lines.txt": "\n".join(ARCHS),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_has_the_same_limit_on_rows(tmp_path, monkeypatch, name):
    (path := tmp_path / name).write_text(FORMS[name])
    monkeypatch.setattr(records, "MAX_ROWS", 3)
    assert len(read_architectures(path)) == 3
    monkeypatch.setattr(records, "MAX_ROWS", 2)
    for read in (read_architectures,) if name == "lines.txt" else (read_architectures, read_table):
        with pytest.raises(VitlabError, match=f"{name}: has 3 rows, and the limit is 2"):
            read(path)


@pytest.mark.parametrize("end", [b"\n", b"\r", b"\r\n"])
def test_too_many_lines_are_refused_before_they_are_split(tmp_path, end):
    (path := tmp_path / "rows.csv").write_bytes((b"1" + end) * (text.MAX_LINES + 1))
    with pytest.raises(VitlabError, match="limit of 5,000,000 lines"):
        read_table(path)


def test_too_many_objects_are_refused_before_they_are_parsed(tmp_path):
    (path := tmp_path / "rows.json").write_text("[" + "{}," * 5_000_000)
    with pytest.raises(VitlabError, match="limit of 5,000,000 lists and objects"):
        read_table(path)


@pytest.mark.parametrize("action", [vitlab.build, vitlab.score])
@pytest.mark.parametrize(
    "arch",
    ["autoformer:d16384:h4-4:r64-64", "autoformer:d64:h1:r2:i4096:p1:c10", "pit:b2048:l9-9-9:h2-4-8:r4"],
)
def test_a_network_that_no_memory_holds_is_counted_but_not_built(arch, action):
    assert vitlab.count_params(vitlab.parse_architecture(arch)) > 1e9
    with pytest.raises(VitlabError, match="past the limit"):
        action(arch)
