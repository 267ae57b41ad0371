import json
import signal

import pytest

from tests.e2e.commands import finish, read_result, read_rows, run, run_here, started, wait_until
from tests.e2e.miniature import QUIET, on_space
from tests.e2e.wandb_files import read_offline_run
from vitlab.benchmarks.architecture_files import read_architecture
from vitlab.spaces.costs import count_flops, count_params
from vitlab.spaces.space import UndecidedError

CLOSED = ("proxy.engine=closed_form", *QUIET)
MICRO = ("+experiment=search_micro", "proxy=entropy", "search.evaluations=1500", "trainer.accelerator=cpu")


def search(folder, *overrides):
    output = run_here(*overrides, f"hydra.run.dir={folder}", cwd=folder.parent).succeeded()
    return output, read_result(folder)["metrics"], read_architecture(folder / "best_arch.yaml")[0]


def test_one_process_two_processes_and_a_killed_run_find_the_same(tmp_path):
    run(*MICRO, "hydra.run.dir=one", cwd=tmp_path).succeeded()
    run(*MICRO, "logger=none", "trainer.devices=2", "hydra.run.dir=two", cwd=tmp_path).succeeded()
    killed = (*MICRO, "logger=none", "hydra.run.dir=killed")
    with started(*killed, cwd=tmp_path) as process:
        wait_until((tmp_path / "killed/search.json").exists, process)
        process.send_signal(signal.SIGKILL)
        finish(process)
    assert 0 < len(json.loads((tmp_path / "killed/search.json").read_text())["state"]["trials"]) < 1500
    run(*killed, cwd=tmp_path).succeeded()

    assert [read_result(tmp_path / name)["resumed"] for name in ("one", "two", "killed")] == [
        False,
        False,
        True,
    ]
    histories = [
        [row["arch"] for row in read_rows(tmp_path / name / "history.csv")]
        for name in ("one", "two", "killed")
    ]
    assert histories[0] == histories[1] == histories[2] and len(set(histories[0])) == 1500
    assert len({(tmp_path / name / "best_arch.yaml").read_text() for name in ("one", "two", "killed")}) == 1
    logged = read_offline_run(tmp_path / "one").logged
    assert (logged["search/generation"], logged["search/evaluations"]) == (29, 1500)


def test_other_tasks_read_the_winner_unedited(tmp_path):
    _, metrics, winner = search(
        tmp_path / "search", "+experiment=search_micro", "proxy=entropy", "search.evaluations=60", *QUIET
    )
    assert (metrics["params"], metrics["flops"]) == (count_params(winner), count_flops(winner))
    assert metrics["evaluations"] == 60 and metrics["search_seconds"] > 0
    assert {"history.png", "report.html"} <= {path.name for path in (tmp_path / "search").iterdir()}
    arch = "arch=search/best_arch.yaml"
    run_here("+experiment=inspect", arch, "hydra.run.dir=inspect", cwd=tmp_path).succeeded()
    assert read_result(tmp_path / "inspect")["metrics"]["params"] == metrics["params"]
    run_here(
        "+experiment=proxy_tiny", arch, "proxy.u=8", *QUIET, "hydra.run.dir=proxy", cwd=tmp_path
    ).succeeded()
    (row,) = read_rows(tmp_path / "proxy/scores.csv")
    assert float(row["score"]) == pytest.approx(metrics["score"], rel=1e-5)


def test_evolution_reports_its_gap_to_the_exact_winner(tmp_path):
    _, exact, _ = search(tmp_path / "exact", "+experiment=search_small", "search=exact", *CLOSED)
    output, short, _ = search(tmp_path / "short", "+experiment=search_small", "search.evaluations=5", *CLOSED)
    assert short["exact_score"] == exact["score"] > short["score"]
    assert short["exact_gap_percent"] == pytest.approx(100 * (1 - short["score"] / exact["score"]))
    assert "Warning" not in output


def test_a_proxy_without_a_closed_form_has_no_gap(tmp_path):
    overrides = (
        "+experiment=search_micro",
        "proxy=min_eigen",
        "search=random",
        "search.evaluations=10",
        *QUIET,
    )
    assert "exact_gap_percent" not in search(tmp_path / "run", *overrides)[1]


def test_pit_by_forward_pass_warns_of_its_wide_budget(tmp_path):
    overrides = (
        "+experiment=search_pit",
        "supernet.img_size=96",
        "proxy=entropy",
        "search.evaluations=6",
        *QUIET,
    )
    output, metrics, winner = search(tmp_path / "run", *overrides)
    assert winner.family == "pit" and 1e6 <= metrics["params"] <= 5e6
    assert "worse than plain parameter count" in output


def test_a_narrow_window_ends_early_and_says_so(tmp_path):
    output, metrics, _ = search(
        tmp_path / "run", "+experiment=search_tiny", "search.max_params=5.41M", *CLOSED
    )
    assert metrics["evaluations"] == 13
    assert "ended early: only 13 of the 2,000" in output


def test_a_front_has_a_file_for_each_point(tmp_path):
    overrides = ("+experiment=search_tiny", "search=pareto", "search.cost=flops", "search.max_params=null")
    _, metrics, winner = search(
        tmp_path / "run", *overrides, "search.max_flops=2G", "search.evaluations=200", *CLOSED
    )
    rows = read_rows(tmp_path / "run/pareto.csv")
    assert len(rows) == metrics["front_size"] == len(list((tmp_path / "run/pareto").iterdir())) > 5
    assert [read_architecture(tmp_path / "run" / row["file"])[0].text for row in rows] == [
        row["arch"] for row in rows
    ]
    for column in ("score", "flops"):
        values = [float(row[column]) for row in rows]
        assert values == sorted(set(values))
    assert rows[-1]["arch"] == winner.text and metrics["flops"] <= 2e9
    assert (tmp_path / "run/pareto.png").is_file()


def test_a_latency_budget_is_measured_once_and_checked_on_the_winner(tmp_path, monkeypatch):
    monkeypatch.setattr("vitlab.models.latency.MOST_ROUNDS", 1)
    common = (
        "+experiment=search_micro",
        *on_space(tmp_path),
        "search.min_params=null",
        "search.latency_threads=1",
        "proxy=entropy",
    )
    output, free, _ = search(tmp_path / "free", *common, "search=pareto", "search.cost=latency_ms")
    assert "Measuring the latency" in output
    times = sorted(float(row["latency_ms"]) for row in read_rows(tmp_path / "free/history.csv"))
    limit = times[len(times) // 2]
    monkeypatch.setattr("vitlab.tasks.search.latency_table.LatencyTable.measure", lambda table, arch: limit)
    output, bound, _ = search(tmp_path / "bound", *common, f"search.max_latency_ms={limit!r}")
    assert "Latencies come from the cache" in output and "ms measured" in output
    assert bound["evaluations"] == sum(time <= limit for time in times) < free["evaluations"]
    assert (
        bound["latency_ms"] <= limit
        and bound["latency_measured_ms"] == limit
        and free["latency_measured_ms"] > 0
    )
    run_here(*common, "search.max_latency_ms=1e-6", cwd=tmp_path).refused("max_latency_ms", "latency_ms from")


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        (["search.max_params=5M"], ["max_params=5,000,000", "5,366,056 to 10,517,272"]),
        (["search.min_params=7M"], ["reversed", "5,366,056 to 10,517,272"]),
        (["search.max_flops=1G"], ["max_flops=1,000,000,000", "flops from"]),
        (["search.max_params=six"], ["search.max_params", "6M"]),
        (["search=exact", "proxy=min_eigen"], ["no closed form"]),
        (["search=annealing"], ["evolution, exact, guided, pareto, random"]),
        (["search.fitness=accuracy"], ["checkpoint is missing"]),
        (["search.mutations=0", "search.crossovers=0"], ["search.mutations"]),
        (["proxy.u=198"], ["1 to 197"]),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(tmp_path, overrides, words):
    run_here("+experiment=search_tiny", *overrides, *QUIET, cwd=tmp_path).refused(*words)
    assert not list(tmp_path.iterdir())


def test_a_search_keeps_its_result_when_the_optimum_cannot_be_proved(tmp_path, monkeypatch):
    def give_up(*_):
        raise UndecidedError("too hard")

    monkeypatch.setattr("vitlab.tasks.search.plan.optimum", give_up)
    overrides = ("+experiment=search_micro", "search=pareto", "search.evaluations=20", *CLOSED)
    output, metrics, _ = search(tmp_path / "run", *overrides)
    assert "exact_gap_percent" not in metrics and "no gap" in output


def test_an_empty_family_in_a_space_file_is_worked_out(tmp_path):
    (tmp_path / "s.yaml").write_text("{family: null, embed_dim: 48, depth: 2, num_heads: 1, mlp_ratio: 2}")
    limits = ("search.min_params=null", "search.max_params=null")
    output, metrics, _ = search(
        tmp_path / "run", "+experiment=search_micro", "supernet=s.yaml", *limits, *CLOSED
    )
    assert metrics["evaluations"] == 1 and "ended early" in output
