import re
from contextlib import nullcontext
from pathlib import Path

import pytest

import vitlab
from experiments.gpu_check.simulated_gpu import simulated_gpu
from tests.data.pictures import write_picture
from tests.pretrained.backbones import save_backbone

PAGE = (Path(__file__).parents[1] / "docs/api.md").read_text(encoding="utf-8")


def test_the_documented_names_are_the_public_ones():
    names = PAGE.partition("## Names")[2]
    first_cells = " ".join(line.split("|")[1] for line in names.splitlines() if line.startswith("| `"))
    assert set(re.findall(r"`(\w+)[(`]", first_cells)) == set(vitlab.__all__)
    assert all(getattr(vitlab, name) for name in vitlab.__all__)


@pytest.mark.parametrize("device", ["cpu", "cuda", "mps"])
def test_the_example_runs(tmp_path, monkeypatch, device):
    monkeypatch.chdir(tmp_path)
    names = {}
    with nullcontext() if device == "cpu" else simulated_gpu(device) as gpu:
        exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], names)
    assert device == "cpu" or gpu.peak
    assert names["ranking"].scores[0] < names["ranking"].scores[1]
    assert vitlab.count_params(names["search"].best) <= 6e6
    assert names["stage"].global_step == 2 and names["found"].masks.shape == (2, 64)


def test_the_lines_that_use_a_model_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_backbone("outputs/tailored/model.ckpt")
    write_picture(tmp_path / "rose.jpg")
    names = {}
    exec(re.search(r"```py\n(.*?)```", PAGE, re.DOTALL)[1], names)
    assert names["prediction"].label == "abc"[names["logits"].argmax()]
