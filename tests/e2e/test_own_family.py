"""A third family from one file outside the package, as the docs give it."""

import json
import re
import shlex
import subprocess
import sys

import pytest
import yaml

from tests.e2e.commands import ROOT, read_result, read_rows, read_scores, run

BLOCKS = {
    name: text
    for page in ROOT.glob("docs/extending*.md")
    for name, text in re.findall(r"```\w+\n# (\S+)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
}
EXPORT, *COMMANDS = map(shlex.split, BLOCKS["my_family.sh"].splitlines())
RANK, SEARCH, TRAIN, SAVE = (words[3:] for words in COMMANDS)
PLUGINS = dict([EXPORT[1].split("=")])
QUIET = ("trainer.accelerator=cpu", "logger=none")
SEARCH_OWN = ("task=search", "+supernet._target_=my_family.space", "search.max_params=50k")


@pytest.fixture
def command(tmp_path):
    """Runs vitlab in a folder whose only source file is the family's."""
    (tmp_path / "my_family.py").write_text(BLOCKS["my_family.py"])
    return lambda *words, env=PLUGINS, **options: run(*words, *QUIET, cwd=tmp_path, env=env, **options)


def python(folder, code):
    script = f"import sys; sys.path.insert(0, {str(ROOT)!r}); " + code
    done = subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_it_is_ranked_searched_trained_and_exported(command, tmp_path):
    for words in (RANK, SEARCH, TRAIN, SAVE):
        command(*words).succeeded()
    scores = read_scores(tmp_path / "ranked")
    assert len(set(scores.values())) == 9
    rows = read_rows(tmp_path / "ranked/scores.csv")
    best = max((row["arch"] for row in rows if int(row["params"]) <= 50_000), key=scores.get)
    assert best != max(scores, key=scores.get), "the budget must bind"
    assert yaml.safe_load((tmp_path / "found/best_arch.yaml").read_text())["arch"] == best

    (export,) = (tmp_path / "exported").glob("*.safetensors")
    command("+experiment=evaluate", f"checkpoint={export}", "dataset=shapes", "hydra.run.dir=e").succeeded()
    assert (
        read_result(tmp_path / "e")["metrics"]["top1"] == read_result(tmp_path / "trained")["metrics"]["top1"]
    )
    command("+experiment=inspect", "arch=found/best_arch.yaml", "hydra.run.dir=seen").succeeded()
    assert (
        read_result(tmp_path / "seen")["metrics"]["params"]
        == read_result(tmp_path / "found")["metrics"]["params"]
    )

    # Without the variable nothing is imported, although the module lies in the working folder.
    for source in (
        "arch=found/best_arch.yaml",
        f"arch={best}",
        "checkpoint=trained/model.ckpt",
        f"checkpoint={export}",
    ):
        command("+experiment=inspect", source, env={}).refused("unknown family 'plain'", "VITLAB_PLUGINS")


def test_a_space_from_the_config_folder_in_two_processes(command, tmp_path):
    (path := tmp_path / "my_conf/supernet/wide.yaml").parent.mkdir(parents=True)
    path.write_text(BLOCKS["my_conf/supernet/wide.yaml"])
    words = "--config-dir", "my_conf", "task=search", "supernet=wide", "proxy=entropy", "search.population=3"
    command(*words, "hydra.run.dir=one").succeeded()
    # New interpreters, as a user has: a fork would keep the module and forget that it registered.
    command(*words, "trainer.devices=2", "hydra.run.dir=two", python=[]).succeeded()
    one, two = (
        [row["arch"] for row in read_rows(tmp_path / name / "history.csv")] for name in ("one", "two")
    )
    assert one == two
    assert set(one) == {f"plain:w{width}:l{depth}:i32:p8:c10" for width in (48, 64) for depth in (1, 2, 3)}


@pytest.mark.parametrize(
    "words",
    [
        ("search=exact",),
        ("search=pareto", "search.cost=flops"),
        ("search=guided", "search.fitness=proxy", "search.evaluations=7"),
        ("search.max_latency_ms=1000", "search.latency_threads=1"),
    ],
)
def test_the_other_searches(command, tmp_path, words):
    command(*SEARCH_OWN, "proxy=params", *words, "hydra.run.dir=found").succeeded()
    # The largest within 50k has width 32: 223 vectors and 10 biases around three blocks.
    assert read_result(tmp_path / "found")["metrics"]["params"] == 223 * 32 + 10 + 3 * (12 * 32 + 13) * 32


@pytest.mark.parametrize(
    ("words", "causes"),
    [
        ((*SEARCH_OWN, "proxy=entropy", "search=exact"), ("plain", "`shapes`")),
        ((*SEARCH_OWN, "proxy=entropy", "proxy.engine=closed_form"), ("plain", "`shapes`")),
        ((*SEARCH_OWN, "proxy=recommended"), ("plain", "`shapes`")),
        ((*SEARCH_OWN[:2], "search.max_params=5k"), ("plain reaches params from 6,858",)),
        ((*SEARCH_OWN, "+supernet.widht=[16]"), ("widht",)),
        (("+experiment=supernet_train", "supernet=auto", SEARCH_OWN[1]), ("plain", "supernet")),
        (("+experiment=inspect", "arch=plain:w32"), ("plain:w32:l2",)),
    ],
)
def test_what_the_family_lacks_is_one_message(command, words, causes):
    command(*words).refused(*causes)


def test_a_missing_plugin_is_named(command):
    outcome = command("+experiment=inspect", "arch=plain:w32:l2", env={"VITLAB_PLUGINS": "my_famly"})
    outcome.refused("VITLAB_PLUGINS=my_famly")


def test_a_space_file_imports_nothing(command, tmp_path):
    (tmp_path / "other.py").write_text("open('imported', 'w').close()")
    (tmp_path / "space.yaml").write_text(json.dumps({"_target_": "other.space"}))
    command("task=search", "supernet=space.yaml").refused("space.yaml", "--config-dir")
    assert not (tmp_path / "imported").exists()


def test_a_stored_run_imports_nothing(command, tmp_path):
    (tmp_path / "other.py").write_text("open('imported', 'w').close()")
    words = "+experiment=search_micro", "search.evaluations=5", "hydra.run.dir=old"
    command(*words).succeeded()
    (tmp_path / "old/result.json").unlink()
    record = json.loads((tmp_path / "old/run.json").read_text())
    record["config"]["supernet"]["_target_"] = "other.space"
    (tmp_path / "old/run.json").write_text(json.dumps(record))
    command(*words).refused("supernet._target_")
    assert not (tmp_path / "imported").exists()


def test_it_passes_the_shared_checks(command, tmp_path):
    (tmp_path / "test_my_family.py").write_text(BLOCKS["test_my_family.py"])
    assert "8 passed" in python(tmp_path, "import pytest; sys.exit(pytest.main(['-q', 'test_my_family.py']))")
