"""A winner that measures over its latency budget is never returned. The clock is a formula here."""

import pytest

from tests.e2e.commands import read_result, read_rows
from tests.e2e.miniature import on_space
from vitlab.benchmarks.architecture_files import read_architecture
from vitlab.models.latency import Stopwatch, part_keys
from vitlab.search.latency_check import MISSES_BEFORE_SCREENING, LatencyCheck
from vitlab.spaces.costs import count_params
from vitlab.spaces.dialects import parse_architecture


def milliseconds(arch):
    """The parts predict 1 + depth, which is 3 or 4. The deeper networks really take 15."""
    return 15.0 if arch.depth == 3 else 3 + count_params(arch) / 1e6


@pytest.fixture
def search(tmp_path, command, monkeypatch):
    monkeypatch.setattr(Stopwatch, "time_parts", lambda self, archs: dict.fromkeys(part_keys(archs), 1.0))
    monkeypatch.setattr(Stopwatch, "time_networks", lambda self, archs: list(map(milliseconds, archs)))
    keys = ("task=search", *on_space(tmp_path), "proxy.engine=closed_form")
    return lambda *overrides: command(*keys, *overrides)


@pytest.mark.parametrize("strategy", ["evolution", "random", "exact", "pareto", "guided"])
def test_the_winner_is_the_best_candidate_that_keeps_the_budget(tmp_path, search, strategy):
    few = ["search.evaluations=12"] if strategy == "guided" else []
    search(f"search={strategy}", "search.max_latency_ms=10", *few).succeeded()
    folder = tmp_path / "run"
    metrics, rows = read_result(folder)["metrics"], read_rows(folder / "history.csv")
    kept = [float(row["score"]) for row in rows if milliseconds(parse_architecture(row["arch"])) <= 10]
    assert metrics["score"] == max(kept) < max(float(row["score"]) for row in rows)
    winner = read_architecture(folder / "best_arch.yaml")[0]
    assert metrics["latency_measured_ms"] == milliseconds(winner) <= 10 and metrics["too_slow"] > 0
    assert (metrics["params"], read_result(folder)["details"]["best_arch"]) == (
        count_params(winner),
        winner.text,
    )
    front = [read_architecture(path)[0] for path in folder.glob("pareto/*.yaml")]
    assert bool(front) == (strategy == "pareto") and all(milliseconds(arch) <= 10 for arch in front)


@pytest.mark.parametrize("strategy", ["evolution", "exact", "pareto"])
def test_no_winner_is_written_where_none_keeps_the_budget(tmp_path, search, strategy):
    search(f"search={strategy}", "search.max_latency_ms=3").refused("max_latency_ms=3", "no winner")
    assert not {"best_arch.yaml", "result.json", "pareto"} & {
        path.name for path in (tmp_path / "run").iterdir()
    }


def test_a_prediction_that_is_always_too_low_costs_few_timings():
    check = LatencyCheck(1000, predict=float, measure=lambda predicted: 2.0 * predicted)
    assert next(filter(check.keeps_limit, range(1000, 0, -1))) == 500
    assert len(check.measured) == MISSES_BEFORE_SCREENING + 1
