import re
from pathlib import Path

import vitlab

PAGE = (Path(__file__).parents[1] / "docs/api.md").read_text(encoding="utf-8")


def test_the_documented_names_are_the_public_ones():
    first_cells = " ".join(line.split("|")[1] for line in PAGE.splitlines() if line.startswith("| `"))
    assert set(re.findall(r"`(\w+)[(`]", first_cells)) == set(vitlab.__all__)
    assert all(getattr(vitlab, name) for name in vitlab.__all__)


def test_the_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], names)
    assert names["ranking"].scores[0] < names["ranking"].scores[1]
    assert vitlab.count_params(names["search"].best) <= 6e6
    assert names["stage"].global_step == 2 and names["found"].masks.shape == (2, 64)
