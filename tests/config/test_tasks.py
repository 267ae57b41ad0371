"""The table of what each task reads, against the tasks' source and the bundled experiments."""

import ast
from functools import cache
from pathlib import Path

import pytest
import yaml

import vitlab
from vitlab.config.experiments import experiment_tasks
from vitlab.config.keys import flattened
from vitlab.config.schema import Config
from vitlab.config.tasks import TASKS, check_keys_are_read, reads
from vitlab.storage.locations import conf_dir

ROOT = Path(vitlab.__file__).parents[1]
READ_BY_THE_RUNTIME = {"task", "seed", "trainer", "logger", "callbacks"}
PROPERTIES = {"supernet_weights": {"checkpoint", "supernet"}}
IMPORTED_BY_NAME = {"search": ["search.guided_table", "search.guided_sheet"]}
# In code that the task reaches, but the task replaces the value, refuses it, or never takes that branch.
NOT_THE_USERS = {
    "leaderboard": {"proxy", "benchmark", "supernet", "checkpoint", "backbone"},
    "inspect": {"dataset"},
    "export": {"dataset"},
    "supernet_train": {"arch", "checkpoint"},
    "tailor": {"checkpoint", "evaluate"},
}


@cache
def definitions(module):
    """Map each name of a module to its definition, or to the (module, name) that it is imported from."""
    path = ROOT.joinpath(*module.split("."))
    tree = ast.parse((path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_text())
    names = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    names |= {ast.unparse(node.targets[0]): node for node in tree.body if isinstance(node, ast.Assign)}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("vitlab.tasks"):
            for alias in node.names:
                is_module = (ROOT.joinpath(*node.module.split(".")) / f"{alias.name}.py").exists()
                source = (f"{node.module}.{alias.name}", "run") if is_module else (node.module, alias.name)
                names[alias.asname or alias.name] = source
    return names


def groups_in_source(task):
    """Return every `config.GROUP` in the code that the task's `run` can reach."""
    pending = [
        (f"vitlab.tasks.{name}", "run") for name in [TASKS[task].module, *IMPORTED_BY_NAME.get(task, [])]
    ]
    seen, groups = set(), set()
    while pending:
        module, name = place = pending.pop()
        if place in seen or (definition := definitions(module).get(name)) is None:
            continue
        seen.add(place)
        if isinstance(definition, tuple):
            pending.append(definition)
            continue
        for node in ast.walk(definition):
            if isinstance(node, ast.Name):
                pending.append((module, node.id))
            elif isinstance(node, ast.Call) and ast.unparse(node.func) == "import_large":
                if (late := getattr(node.args[0], "value", "")).startswith("vitlab.tasks"):
                    pending += [(late, own) for own in definitions(late)]
            elif isinstance(node, ast.Attribute) and ast.unparse(node.value).endswith("config"):
                groups |= PROPERTIES.get(node.attr, {node.attr})
    return groups & Config.model_fields.keys()


@pytest.mark.parametrize("task", TASKS)
def test_the_table_lists_what_the_task_reads(task):
    listed = {group for group in Config.model_fields if reads(task, group)} - READ_BY_THE_RUNTIME
    assert listed == groups_in_source(task) - READ_BY_THE_RUNTIME - NOT_THE_USERS.get(task, set())


def test_the_table_has_every_task():
    assert set(TASKS) == {path.stem for path in (conf_dir() / "task").glob("*.yaml")}


@pytest.mark.parametrize(("name", "task"), experiment_tasks().items())
def test_a_bundled_experiment_sets_only_what_its_task_reads(name, task):
    values = yaml.safe_load((conf_dir() / "experiment" / f"{name}.yaml").read_text())
    groups = [key.removeprefix("override /") for entry in values.pop("defaults") for key in entry]
    check_keys_are_read(task, [*groups, *flattened(values)])
