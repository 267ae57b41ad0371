import json
import subprocess
import sys

import pytest
from hypothesis import given

from tests.spaces.architectures import architectures
from vitlab.benchmarks.architecture_files import read_architecture, read_architectures, write_architecture
from vitlab.errors import VitlabError
from vitlab.spaces.autoformer.architecture import AutoFormerArch

ARCH = AutoFormerArch(192, (3, 4), (3.5, 4))
OTHER = AutoFormerArch(216, (4, 4), (4, 4))
OWN = {"embed_dim": 192, "num_heads": [3, 4], "mlp_ratio": [3.5, 4]}
OWN_OTHER = {"embed_dim": 216, "num_heads": [4, 4], "mlp_ratio": [4, 4]}
SPACE = "SEARCH_SPACE:\n  EMBED_DIM: [192, 216]\n  NUM_HEADS: [3, 4]\n  MLP_RATIO: [3.5, 4]\n"
RETRAIN = "RETRAIN:\n  DEPTH: 2\n  EMBED_DIM: 192\n  NUM_HEADS:\n  - 3\n  - 4\n  MLP_RATIO: [3.5, 4.0]\n"


@given(architectures)
def test_written_files_round_trip(tmp_path_factory, arch):
    for name in ("round_trip.yaml", "round_trip"):
        path = tmp_path_factory.getbasetemp() / name
        write_architecture(path, arch)
        assert read_architecture(str(path)) == (arch, "vitlab mapping")


def test_the_written_form(tmp_path):
    write_architecture(tmp_path / "a.yaml", ARCH)
    expected = "format: 1\nspace: autoformer\nembed_dim: 192\nnum_heads: [3, 4]\nmlp_ratio: [3.5, 4]\n"
    assert (tmp_path / "a.yaml").read_text() == expected


@pytest.mark.parametrize("source", [ARCH.text, "(2, 3.5, 4, 3, 4, 192)", "2,3.5,4,3,4,192", str(OWN)])
def test_text_in_place_of_a_file(source):
    assert read_architecture(source)[0] == ARCH


def test_a_line_longer_than_a_file_name():
    deep = AutoFormerArch(192, (3,) * 100, (3.5,) * 100)
    assert read_architecture(deep.text)[0] == deep


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.yaml", SPACE + RETRAIN),
        ("a.txt", RETRAIN),
        ("a.yaml", f"# best\n{ARCH.text}\n"),
        ("a.yaml", f"arch: {ARCH.text}\nscore: 3"),
        ("a.yaml", "embed_dim: 192\nnum_heads: ['3', '4']\nmlp_ratio: 3.5 4"),
        ("a.json", json.dumps({"arch": OWN, "seeds": [1, 2]}, indent=2)),
        ("a.json", "[2, 3.5, 4, 3, 4, 192]"),
        ("a.log", "epoch = 19 : top 1 result\nNo.1 (2, 3.5, 4,\n 3, 4, 192) Top-1 val acc = 75.3\n"),
        ("a.log", f"sampled model config: {OWN}"),
    ],
)
def test_one_architecture(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert read_architecture(str(tmp_path / name))[0] == ARCH


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", f"# mine\n{ARCH.text}  # best\n\n(2, 4, 4, 4, 4, 216)\n"),
        ("a.txt", f"{OWN}\n{OWN_OTHER}\n"),
        ("a.txt", "[2, 3.5, 4, 3, 4, 192]\n[2, 4, 4, 4, 4, 216]\n"),
        ("a.yaml", f"- {OWN}\n- {OTHER.text}\n"),
        ("a.yaml", f"first: {OWN}\nsecond: {OWN_OTHER}\n"),
        ("a.json", json.dumps([[2, 3.5, 4, 3, 4, 192], OWN_OTHER], indent=1)),
        ("a.json", json.dumps({"archs": [ARCH.text, OTHER.text]})),
        ("a.jsonl", f"{json.dumps(OWN)}\n{json.dumps(OWN_OTHER)}\n"),
        ("a.csv", f"arch,params,flops,score,accuracy\n{ARCH.text},1,2,3,\n{OTHER.text},1,2,3,\n"),
        ("a.csv", f"arch\n{ARCH.text}\n{OTHER.text}\n"),
    ],
)
def test_lists(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert read_architectures(tmp_path / name) == [ARCH, OTHER]
    with pytest.raises(VitlabError, match="holds 2 "):
        read_architecture(str(tmp_path / name))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.yaml", SPACE, "is a search space"),
        ("a.yaml", "family: autoformer\nembed_dim: [192, 216]\ndepth: [12, 13]", "is a search space"),
        ("a.yaml", RETRAIN.replace("DEPTH: 2", "DEPTH: 3"), "RETRAIN: the depth is 3"),
        ("a.txt", f"{ARCH.text}\n\nautoformer:d192:h3-4:r4\n", "line 3: num_heads has 2"),
        ("a.txt", "(2, 3.5, 4, 3, 4, 192)\n(2, 3.5, 4, 3", "line 2: .* is neither"),
        ("a.json", json.dumps([OWN, {"embed_dim": 192}]), "entry 2: is no architecture"),
        ("a.json", "[]", "holds no architecture"),
    ],
)
def test_errors_name_the_file_and_the_place(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(VitlabError, match=f"{name}: {cause}"):
        read_architectures(tmp_path / name)


def test_a_missing_file(tmp_path):
    with pytest.raises(VitlabError, match=r"best\.yaml: no such file"):
        read_architecture(str(tmp_path / "best.yaml"))


def test_the_readers_import_nothing_slow():
    modules = ", ".join(
        f"vitlab.benchmarks.{name}" for name in ("architecture_files", "reading", "published")
    )
    check = f"import sys, {modules}; assert not {{'torch', 'pandas', 'numpy'}} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
