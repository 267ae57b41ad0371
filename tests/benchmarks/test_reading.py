import argparse
import json

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.spaces.architectures import autoformers, pits
from vitlab.benchmarks.reading import read_table
from vitlab.errors import VitlabError
from vitlab.spaces.autoformer.architecture import AutoFormerArch
from vitlab.spaces.dialects import to_mapping

A, B = ARCHS = (AutoFormerArch(192, (3, 4), (3.5, 4)), AutoFormerArch(216, (4, 4), (4, 3.5)))
GENES = [{key: to_mapping(arch)[key] for key in ("embed_dim", "num_heads", "mlp_ratio")} for arch in ARCHS]
ROWS = [GENES[0] | {"accuracy": 75.3}, GENES[1] | {"accuracy": 74}]
HEADER = "embed_dim,num_heads,mlp_ratio,accuracy\n"
CSV = HEADER + "192,3 4,3.5 4,75.3\n216,4-4,4-3.5,74\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv", target=None):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return read_table(tmp_path / name, target)

    return read


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        CSV.replace(",", "\t"),
        "sep=;\n" + CSV.replace(",", ";").replace(".", ","),
        "Architecture,,,\nMy runs, May\n\n" + CSV.replace("\n", "\n,,,\n") + "# the end\n",
        CSV.replace("216", HEADER + "216"),
        ',Embed Dim,NUM_HEADS,MLP ratio,Accuracy (%)\n0,192.0,"[3, 4]" ,"[3.5, 4]",75.3%\n'
        "1,216,4 4,4 3.5,74 %",
        HEADER + '192,[3, 4],[3.5, 4],"75,3"\n216,="4-4",\'4-3.5,74\n',
        f"| arch | accuracy |\n|---|---:|\n| {A.text} | 75.3 |\n| {B.text} | 74 |",
        f'arch,accuracy\n"{GENES[0]}",75.3\n"(2, 4, 3.5, 4, 4, 216)",74\n',
        f"arch,family,retrain,{HEADER}one,vit,yes,192,3 4,3.5 4,75.3\ntwo,vit,retrain,216,4 4,4 3.5,74\n",
    ],
)
def test_delimited_forms(read, content):
    table = read(content)
    assert (table.archs, table.accuracies, table.target, table.notes) == (ARCHS, (75.3, 74), "accuracy", ())


@pytest.mark.parametrize(
    "content",
    [
        ROWS,
        {"title": "mine", "results": ROWS},
        dict(enumerate(ROWS)),
        {key: [row[key] for row in ROWS] for key in ROWS[0]},
        {key: {index: row[key] for index, row in enumerate(ROWS)} for key in ROWS[0]},
        {"arch": [A.text, B.text], "accuracy": [75.3, 74]},
        {"columns": list(ROWS[0]), "data": [list(row.values()) for row in ROWS]},
        "// mine\n" + "\n\n".join(map(json.dumps, ROWS)),
    ],
)
def test_json_forms(read, content):
    table = read(content, "t.json")
    assert (table.archs, table.accuracies, table.notes) == (ARCHS, (75.3, 74), ())


@given(
    st.one_of(
        [st.dictionaries(kind(), st.floats(2, 100), min_size=1, max_size=3) for kind in (autoformers, pits)]
    )
)
def test_tables_round_trip(tmp_path_factory, rows):
    scores = "".join(f"{arch.text},1,2,-3.5,{value}\n" for arch, value in rows.items())
    lines = "\n".join(json.dumps(to_mapping(arch) | {"accuracy": value}) for arch, value in rows.items())
    for name, content in [("scores.csv", "arch,params,flops,score,accuracy\n" + scores), ("t.jsonl", lines)]:
        path = tmp_path_factory.getbasetemp() / name
        path.write_text(content)
        table = read_table(path, None)
        assert list(zip(table.archs, table.accuracies, strict=True)) == list(rows.items())


def test_a_pit_table(read):
    table = read("base_dim;depth;num_heads;mlp_ratio;Top-1\n32;2-6-4;2-4-8;3,5;75,3\n", target="top1")
    assert (table.archs[0].text, table.accuracies, table.target) == (
        "pit:b32:l2-6-4:h2-4-8:r3.5",
        (75.3,),
        "top_1",
    )


def test_blanks_are_dropped_and_repeats_averaged(read):
    table = read(CSV + "240,3 3,4 4,n/a\n,3 3,4 4,70\n216,4 4,4.0 3.5,76\n")
    assert (table.archs, table.accuracies) == (ARCHS, (75.3, 75))
    assert table.notes == (
        "Dropped 2 of 5 rows for a blank architecture or accuracy: line 4, line 5.",
        "Averaged 2 rows that repeat an architecture into 1.",
    )


@pytest.mark.parametrize(
    ("content", "note"),
    [
        (f"arch,accuracy\n{A.text},75\nMean,75\n", "Dropped 1 of 2"),
        (CSV.replace(",7", ",0.0").replace("5.3", "53"), "look like fractions"),
    ],
)
def test_warnings(read, content, note):
    (found,) = read(content).notes
    assert note in found


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CSV.replace("75.3", "75,3"), "line 2: has 5 cells"),
        (CSV.replace("75.3", "753"), "line 2: accuracy must be from 0 to 100"),
        (CSV.replace("75.3", "about 75"), "line 2: accuracy must be a number"),
        (CSV.replace("75.3", "0.753").replace("74", "74%"), "line 2: .*use one unit"),
        (CSV.replace("4-4", "04-Apr"), "line 3: num_heads must be numbers"),
        (CSV.replace("4-4", '"4-4'), "line 3: a quote is unclosed"),
        (CSV.replace("accuracy", "accuracy,Accuracy"), "line 1: .*appears twice"),
        (CSV.replace("mlp_ratio", "ratio"), "line 1: the header has no mlp_ratio"),
        (CSV.replace("accuracy", "top1"), "has no column accuracy; set benchmark.target to one of: top1"),
        (CSV + "arch,accuracy\n", "line 4: starts a second table"),
        (
            f"arch,accuracy\n{A.text},75\npit:b32:l2-6-4:h2-4-8:r4,70",
            "line 3: is pit but line 2 is autoformer",
        ),
        (f"arch,accuracy,loss\n{A.text},75,1.1\n{B.text},1.2\n", "line 3: fewer cells"),
        (f"|arch|accuracy|loss|\n|{A.text}|75|1.1|\n|{B.text}|1.2|\n", "line 3: fewer cells"),
        (CSV.replace("accuracy", "accuracy,epochs"), "line 2, line 3: fewer cells"),
        ("".join(sorted(CSV.splitlines(True))) + "240,3 3,4 4,70", "line 1: is a row above the header"),
        (f"arch,{HEADER},192,04-Apr,4 4,75\n", "line 2: num_heads must be numbers"),
        (HEADER, "has no rows"),
        ("some prose", "has no header"),
        ([ROWS[0], A.text], "entry 2: a row needs"),
        ({"arch": [A.text, B.text], "accuracy": [75.3]}, "the column accuracy has other rows"),
        (json.dumps(ROWS[0]) + "\n" + json.dumps(ROWS[1])[:-1], "line 2: not valid JSON"),
    ],
)
def test_errors_name_the_file_and_the_place(read, content, cause):
    with pytest.raises(VitlabError, match=f"t.csv: {cause}"):
        read(content)


def column(values):
    return [{"arch": f"autoformer:d{32 + row}:h1:r2", "accuracy": value} for row, value in enumerate(values)]


@given(st.lists(st.tuples(st.integers(11, 99), st.booleans()), min_size=1, max_size=8))
def test_each_fraction_among_percentages_is_named(tmp_path_factory, rows):
    values = [75, 0.75, *(value / 100 if is_fraction else value for value, is_fraction in rows)]
    (path := tmp_path_factory.getbasetemp() / "mixed.json").write_text(json.dumps(column(values)))
    places = ", ".join(f"entry {row}" for row, value in enumerate(values, 1) if value < 1)
    with pytest.raises(VitlabError, match=f"mixed.json: {places}: accuracy looks like a fraction"):
        read_table(path)


@pytest.mark.parametrize(
    ("cells", "values"), [([75, "0.9%"], (75, 0.9)), ([75, 0], (75, 0)), ([0.9, 1, 2.5], (0.9, 1, 2.5))]
)
def test_small_percentages_that_are_no_fractions(read, cells, values):
    table = read(column(cells), "t.json")
    assert (table.accuracies, table.notes) == (values, ())


def test_ood_targets(read):
    corruption = {"Gaussian Noise": {"1": 65, "2": 55}, "Fog": {"3": 45}}
    performance = {"Imagenet": {"clean": 75, "corruption": corruption}, "Imagenet-R": 35}
    content = {"0": {"net_setting": GENES[0], "performance": performance, "params": 6.1, "flops": 1400}}
    expected = {None: 75, "gaussian_noise": 65, "gaussian_noise_2": 55, "fog_3": 45, "imagenet_r": 35}
    assert {target: read(content, "t.json", target).accuracies[0] for target in expected} == expected
    with pytest.raises(
        VitlabError, match=r"choices: clean, gaussian_noise, gaussian_noise_2, fog_3, imagenet_r$"
    ):
        read(content, "t.json", "snow")


def test_vit_bench_targets(tmp_path):
    path = tmp_path / "t.pth"
    row = {
        "arch": GENES[0],
        "c100_kd_acc": torch.tensor(76.5),
        "flower_kd_acc": None,
        "imagenet_super_acc": 71,
    }
    torch.save([row], path)
    assert read_table(path, None).accuracies == (76.5,)
    assert "out of averages" in read_table(path, "imagenet_super_acc").notes[0]
    with pytest.raises(VitlabError, match=r"flower_kd_acc is blank.*c100_kd_acc, imagenet_super_acc"):
        read_table(path, "flower_kd_acc")


@pytest.mark.parametrize(
    ("saved", "cause"),
    [([argparse.Namespace()], "unsafe"), ({"weight": torch.ones(1)}, "no ViT-Bench table")],
)
def test_other_pickles_are_refused(tmp_path, saved, cause):
    torch.save(saved, tmp_path / "t.pth")
    with pytest.raises(VitlabError, match=cause):
        read_table(tmp_path / "t.pth", None)


def test_yaml_in_block_style_is_not_taken_for_a_delimited_table(read):
    text = f"columns:\n- arch\n- accuracy\ndata:\n- - {A.text}\n  - 75.3\n- - {B.text}\n  - 74\n"
    assert read(text, "t.yaml") == read("Results: May\n" + CSV, "misnamed.yaml")
    rows = f"- [1, '{A.text}', 75.3, 0]\n- [1, '{B.text}', 74, 0]\n"
    flowing = "columns: [epochs, arch, accuracy, seed]\ndata:\n" + rows
    assert read(flowing, "t.yaml").archs == ARCHS
