"""The README's commands, as it prints them, at a small size."""

import os
import re
import shlex
import shutil
import subprocess

import pytest

from tests.data.pictures import write_tree
from tests.e2e.commands import ROOT, read_result, read_rows, run, run_folders
from tests.e2e.wandb_files import read_offline_run
from tests.pretrained.backbones import save_backbone
from vitlab.runtime.dashboard import SECTIONS

README = (ROOT / "README.md").read_text(encoding="utf-8")
LINES = [line for block in re.findall(r"```bash\n(.*?)```", README, re.DOTALL) for line in block.splitlines()]
SMALL = {
    "+experiment=tailor": [
        *("supernet.backbones=[one.ckpt]", "search.evaluations=4", "tailor.shortlist=1", "tailor.epochs=1"),
        *("tailor.runtime=torch", "search.max_latency_ms=1e6"),
    ],
    "+experiment=classify": ["classify.features=true", "classify.explain=1"],
    "+experiment=proxy_tiny": ["benchmark=micro", "benchmark.limit=10"],
    "+experiment=search_micro": ["search.evaluations=60"],
    "+experiment=retrain_micro": ["recipe.epochs=1", "recipe.warmup_epochs=0", "recipe.steps_per_epoch=2"],
    "+experiment=calibrate_demo": ["recipe.steps_per_epoch=2", "calibration.baseline.epochs=1"],
    "+experiment=diagnose": ["diagnose.images=12", "diagnose.train_images=3"],
}


def test_the_tour_runs_and_logs_all_that_the_dashboard_shows(tmp_path):
    (data,) = (line.removeprefix("DATA=") for line in LINES if line.startswith("DATA="))
    save_backbone(tmp_path / "one.ckpt")
    write_tree(tmp_path / "photos", {"a": 4, "b": 4})
    write_tree(tmp_path / "new_photos", {"": 3})
    for line in LINES:
        if line.startswith("python -m vitlab "):
            arguments = shlex.split(line.replace("$DATA", data), comments=True)[3:]
            run(*arguments, *(key for a in arguments for key in SMALL.get(a, ())), cwd=tmp_path).succeeded()

    labels = [row["label"] for row in read_rows(tmp_path / "outputs/labels/predictions.csv")]
    assert len(labels) == 3 and set(labels) <= {"a", "b"}
    folders = run_folders(tmp_path)
    tasks = {read_result(folder)["task"] for folder in folders}
    assert tasks == {
        "tailor",
        "classify",
        "search",
        "retrain",
        "evaluate",
        "export",
        "proxy",
        "calibrate",
        "diagnose",
    }
    runs = list(map(read_offline_run, folders))
    logged = {name.removesuffix("._type") for own in runs for name in own.logged}
    for section in SECTIONS.values():
        shown = {name for names in section.bars + section.curves for name in names}
        assert shown | {f"figures/{name}" for name in section.figures} <= logged
        for group, key in (swept.split(".") for swept in section.swept):
            assert any(key in own.config[group] for own in runs)


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
@pytest.mark.parametrize(
    ("line", "runs"), [("make run", "vitlab +experiment=proxy_tiny"), ("make test", "pytest")]
)
def test_the_first_screen_names_targets_that_exist(line, runs):
    assert any(own.startswith(line) for own in LINES)
    env = {name: value for name, value in os.environ.items() if name not in ("MAKEFLAGS", "ARGS")}
    planned = subprocess.run(
        [*line.split(), "-n"], cwd=ROOT, env=env, capture_output=True, text=True, check=True
    )
    assert f"python -m {runs}" in planned.stdout


def test_every_link_of_the_manual_leads_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for link in re.findall(r"\]\((?!http)([^)\s]+)\)", page.read_text(encoding="utf-8")):
            file, _, anchor = link.partition("#")
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {link}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
                anchors = {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
                assert anchor in anchors, f"{page.name}: {link}"
