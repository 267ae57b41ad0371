import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import example, given
from hypothesis import strategies as st

from vitlab.config.command_line import is_task_override, tidy_arguments


@given(st.text("ab1 ,=[](){}'\"\\:#*é数", min_size=1).filter(lambda text: text[0] not in "'\""))
@example("007")
@example("C:\\runs\\")
def test_a_path_reaches_hydra_as_typed(path):
    (override,) = OverridesParser.create().parse_overrides(tidy_arguments([f"benchmark.path={path}"]))
    assert override.value() == path


@pytest.mark.parametrize(
    ("typed", "tidy"),
    [
        ("a=1 -m b=1,2", "a=1 b=1,2 -m"),
        ("a=1 --cfg job b=2", "a=1 b=2 --cfg job"),
        ("trainer.benchmark=true +trainer.devices=2", "++trainer.benchmark=true ++trainer.devices=2"),
        ("experiment=x", "+experiment=x"),
        ("supernet=my.yaml", 'supernet=file supernet.path="my.yaml"'),
        ("benchmark.path=null", "benchmark.path=null"),
        ("-m benchmark.path=a,b", 'benchmark.path="a","b" -m'),
        ("search.sheet=a,b.csv", 'search.sheet="a,b.csv"'),
        ("-m hydra.run.dir=a,b", 'hydra.sweep.dir="a,b" -m'),
        ("-m hydra.run.dir=a hydra.sweep.dir=b", 'hydra.run.dir="a" hydra.sweep.dir="b" -m'),
        ("hydra.run.dir=~/a", 'hydra.run.dir="/home/someone/a"'),
    ],
)
def test_tidying(monkeypatch, typed, tidy):
    monkeypatch.setenv("HOME", "/home/someone")
    assert tidy_arguments(typed.split()) == tidy.split()


def test_task_overrides():
    arguments = ["a=1", "+b.c=2", "~d", "hydra.run.dir=x", "+hydra/launcher=basic", "--config-dir=x", "-m"]
    assert list(filter(is_task_override, arguments)) == arguments[:3]
