"""A rule of style that ruff lacks: text is chosen by a conditional, not multiplied by a condition."""

import ast
from pathlib import Path

import pytest

import vitlab

PACKAGE = Path(vitlab.__file__).parent
TRUTH_FUNCTIONS = {"bool", "isinstance", "any", "all"}


def is_text(node):
    return isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and isinstance(node.value, str))


def is_condition(node):
    if isinstance(node, ast.UnaryOp):
        return isinstance(node.op, ast.Not)
    name = ast.unparse(node.func if isinstance(node, ast.Call) else node).rpartition(".")[2]
    is_named = name in TRUTH_FUNCTIONS or name.startswith(("is_", "has_"))
    return is_named or isinstance(node, ast.Compare | ast.BoolOp)


def multiplies_text(text, factor):
    """Only a single character is ever repeated by a variable, as in a rule of dashes."""
    if not is_text(text) or isinstance(factor, ast.Constant):
        return False
    return is_condition(factor) or isinstance(text, ast.JoinedStr) or len(text.value) > 1


def offending_lines(source):
    return [
        node.lineno
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.BinOp)
        and isinstance(node.op, ast.Mult)
        and (multiplies_text(node.left, node.right) or multiplies_text(node.right, node.left))
    ]


@pytest.mark.parametrize(
    "source", ['"s" * (n > 1)', 'f"{n} more" * flag', 'bool(x) * ","', '"s" * self.is_many', '"s" * (not x)']
)
def test_the_rule_finds_text_times_a_condition(source):
    assert offending_lines(source) == [1]


@pytest.mark.parametrize("source", ['"-" * width', '"ab" * 3', "decay * (n > 1)", '"s" if n > 1 else ""'])
def test_the_rule_allows_repeats_and_arithmetic(source):
    assert not offending_lines(source)


def test_no_source_file_multiplies_text_by_a_condition():
    found = [
        f"{path.relative_to(PACKAGE)}:{line}"
        for path in sorted(PACKAGE.rglob("*.py"))
        for line in offending_lines(path.read_text(encoding="utf-8"))
    ]
    assert not found, "\n".join(found)
