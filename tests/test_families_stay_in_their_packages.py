"""No concrete family is named outside its own packages and the registry. Docstrings and comments may."""

import ast
import re
from pathlib import Path

import pytest

import vitlab
from vitlab.spaces.registry import families

PACKAGE = Path(vitlab.__file__).parent
# A variant, such as vitbench, lives in the package of the family that it varies.
OWN_PACKAGES = [folder for name in families() for folder in PACKAGE.glob(f"*/{name}") if folder.is_dir()]
EXEMPT = [PACKAGE / "spaces/registry.py", PACKAGE / "__init__.py"]  # the second is the table of public names
NAMES = ("autoformer", "vitbench", "pit")


def names_a_family(text):
    """Match whole words in any case and spelling: `AutoFormerArch` and `build_pit`, but not `capital`."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", text)]
    spaced = text.replace("ViT-Bench", "")  # the benchmark, whose files any family's rows may be in
    runs = {"".join(words[start : start + count]) for start in range(len(words)) for count in (1, 2, 3)}
    return any(name in runs and name in re.sub(r"[\W_]", "", spaced.lower()) for name in NAMES)


def mentions(source):
    """Return the imports, identifiers and strings that name a family, with their lines."""
    tree = ast.parse(source)
    docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    return [
        f"{getattr(node, 'lineno', '?')}: {text}"
        for node in ast.walk(tree)
        if node not in docstrings
        for _, text in ast.iter_fields(node)
        if isinstance(text, str) and names_a_family(text)
    ]


def test_no_family_is_named_outside_its_packages():
    found = {}
    for path in PACKAGE.rglob("*.py"):
        if path not in EXEMPT and not any(path.is_relative_to(folder) for folder in OWN_PACKAGES):
            name = str(path.relative_to(PACKAGE))
            if own := mentions(path.read_text(encoding="utf-8")) + list(filter(names_a_family, [name])):
                found[name] = own
    assert not found


@pytest.mark.parametrize(
    "source",
    [
        "from vitlab.models import autoformer",
        "import vitlab.spaces.pit.family as other",
        "isinstance(arch, AutoFormerArch)",
        "arch.family == 'PiT'",
        "def build_pit(): ...",
        "f'{size}_vitbench'",
        "VIT_BENCH_TARGETS = ()",
    ],
)
def test_each_way_of_naming_one_is_found(source):
    assert mentions(source)


def test_other_words_and_prose_pass():
    assert not mentions('"""Unlike PiT."""\ncapital = pitch  # as in AutoFormer\nprint("a ViT-Bench table")')
