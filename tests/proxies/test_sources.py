"""What a user's proxy imports is part of its cache key."""

import importlib
import sys

import pytest
import torch

from tests.proxies.miniatures import AUTOFORMERS, images
from vitlab.proxies.baselines.catalogue import Baseline
from vitlab.proxies.baselines.scorer import BaselineScorer

ARCHS = AUTOFORMERS[:2]
HEAD = "def mine(network, batch):\n"
# The proxy's module, the file that holds SIGN, and all other files.
CASES = {
    "plain": ("own", "helper.py", {"own.py": f"import helper\n{HEAD} return helper.SIGN"}),
    "lazy and transitive": (
        "own",
        "deep.py",
        {
            "own.py": f"{HEAD} from middle import sign\n return sign()",
            "middle.py": "import own\ndef sign():\n import deep\n return deep.SIGN",
        },
    ),
    "relative": (
        "kit.inner.own",
        "kit/signs.py",
        {"kit/__init__.py": "", "kit/inner/own.py": f"{HEAD} from .. import signs\n return signs.SIGN"},
    ),
    "a parent package": (
        "own",
        "kit/__init__.py",
        {"kit/leaf.py": "", "own.py": f"{HEAD} import kit.leaf\n return kit.SIGN"},
    ),
    "a computed name": (
        "own",
        "plugins/sign_1.py",
        {"own.py": f"import importlib\n{HEAD} return importlib.import_module(f'plugins.sign_{{1}}').SIGN"},
    ),
}


@pytest.fixture
def fresh_scorer(tmp_path, monkeypatch):
    """Writes files, and makes a scorer as a new process would."""
    monkeypatch.syspath_prepend(tmp_path / "code")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr("vitlab.proxies.baselines.scorer._UNCACHEABLE", set())

    def unload():
        for name in [*sys.modules]:
            if name.partition(".")[0] in ("own", "helper", "middle", "deep", "kit", "plugins", "hidden"):
                del sys.modules[name]

    def make(module, files):
        for name, text in files.items():
            (tmp_path / "code" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "code" / name).write_text(text)
        unload()
        importlib.invalidate_caches()
        return BaselineScorer(Baseline("mine", f"{module}.mine"), images(1), cache_dir=tmp_path / "cache")

    yield make
    unload()


@pytest.mark.parametrize(("module", "edited", "files"), CASES.values(), ids=CASES)
def test_an_edit_to_an_imported_file_misses_the_cache(fresh_scorer, module, edited, files):
    assert fresh_scorer(module, files | {edited: "SIGN = 1"})(ARCHS) == [1, 1]
    assert len(fresh_scorer(module, {}).cached(ARCHS)) == 2
    scorer = fresh_scorer(module, {edited: "SIGN = -1"})
    assert scorer.cached(ARCHS) == {} and scorer(ARCHS) == [-1, -1]


def test_an_edit_to_another_file_keeps_the_cache(fresh_scorer):
    files = {"own.py": f"import torch, yaml\n{HEAD} return 1", "other.py": ""}
    fresh_scorer("own", files)(ARCHS)
    scorer = fresh_scorer("own", {"other.py": "x = 1"})
    assert len(scorer.cached(ARCHS)) == 2 and list(scorer.sources.files) == ["own"]


def test_a_file_that_cannot_be_traced_turns_the_cache_off(fresh_scorer, tmp_path):
    body = (
        f" import sys\n sys.path.append({str(tmp_path / 'code/far')!r})\n import hidden\n return hidden.SIGN"
    )
    assert fresh_scorer("own", {"own.py": HEAD + body, "far/hidden.py": "SIGN = 1"})(ARCHS) == [1, 1]
    assert not list(tmp_path.glob("cache/**/*.json"))


def test_scores_are_float32_under_mixed_precision(fresh_scorer):
    scorer = fresh_scorer("own", {"own.py": f"{HEAD} return network(batch.images).element_size()"})
    with torch.autocast("cpu", torch.bfloat16):
        assert scorer(ARCHS) == [4, 4]
