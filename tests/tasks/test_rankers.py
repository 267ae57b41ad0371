"""The recommended score, the leaderboard, the predictor and guided search, as commands."""

from collections import defaultdict
from statistics import fmean

import pytest
from scipy import stats

from tests.e2e.commands import read_result, read_rows, read_scores, run
from tests.e2e.miniature import ACCURACIES, ARCHS, QUIET, TABLE, on_space, on_table
from vitlab.benchmarks.architecture_files import read_architecture
from vitlab.benchmarks.suite import MICRO_TASK
from vitlab.proxies.recommended import RecommendedScorer
from vitlab.spaces.costs import count_params
from vitlab.spaces.dialects import parse_architecture

PREDICT, GUIDED, LEADERBOARD = (f"+experiment={name}" for name in ("predict", "search_guided", "leaderboard"))


def test_recommended_ranks_and_searches(tmp_path, command):
    command(*on_table(tmp_path), "proxy=recommended").succeeded()
    expected = dict(zip(ACCURACIES, RecommendedScorer()(ARCHS), strict=True))
    assert read_scores(tmp_path / "run") == pytest.approx(expected)
    options = "task=search", *on_space(tmp_path), "proxy=recommended"
    command(*options, folder="search").succeeded()
    assert read_result(tmp_path / "search")["details"]["best_arch"].startswith("autoformer:d32:h2-2-2:r3-3-3")
    command(*options, "search=exact", folder="exact").refused("no closed form")


def test_recommended_warns_of_depths_that_no_table_has(command):
    line = f"autoformer:d64:h{'-'.join('1' * 20)}:r{'-'.join('4' * 20)}"
    assert "untested beyond 16" in command("proxy=recommended", f"arch={line}", *QUIET).succeeded()


def test_the_leaderboard_agrees_with_single_runs(tmp_path, command, published):
    command(LEADERBOARD, *QUIET).succeeded()
    metrics, rows = read_result(tmp_path / "run")["metrics"], read_rows(tmp_path / "run/tasks.csv")
    own = {row["task"]: row for row in rows if row["proxy"] == "recommended"}
    eleven = [float(row["spearman"]) for task, row in own.items() if task != "micro"]
    assert (metrics["tasks"], metrics["mean/recommended"]) == (11, pytest.approx(fmean(eleven)))
    assert metrics["worst/recommended"] == min(eleven) > 0
    assert (metrics["mean/params"], metrics["mean/entropy"]) == pytest.approx((0.69, 0.54), abs=0.005)
    assert "It beats params" in " ".join(read_result(tmp_path / "run")["conclusions"])
    assert read_rows(tmp_path / "run/leaderboard.csv")[0]["proxy"] == "recommended"
    command("+experiment=proxy_small", "proxy=recommended", *QUIET, folder="alone").succeeded()
    alone = read_result(tmp_path / "alone")["metrics"]
    for figure in ("n", "spearman", "regret"):
        assert float(own["small_range"][figure]) == pytest.approx(alone[figure])


def test_the_leaderboard_offline_with_networks(tmp_path, command):
    output = command(LEADERBOARD, "leaderboard=one_image", "leaderboard.limit=6", *QUIET).succeeded()
    assert "cannot tell it from" in output and "beats" not in output
    assert "bundled table alone" in output and "left out a table" in output and "Reduced run" in output
    rows = {row["proxy"]: row for row in read_rows(tmp_path / "run/leaderboard.csv")}
    assert float(rows["dss"]["ms_each"]) > 0 and "approximation" in rows["dss_plus"]["definition"]


@pytest.mark.parametrize(
    ("entry", "words"),
    [("dsss={}", "dsss"), ("dss={varient:released}", "varient"), ("snip={}", "labelled images")],
)
def test_a_bad_entry_is_refused_before_any_work(tmp_path, command, entry, words):
    command(LEADERBOARD, f"+leaderboard.proxies.{entry}", *QUIET).refused(words)
    assert not (tmp_path / "run").exists()


def test_a_leaderboard_is_not_served_after_any_entrant_was_edited(tmp_path, command, monkeypatch):
    source = "def mine(network, batch):\n    return network(batch.images).std()\n"
    options = [LEADERBOARD, "leaderboard.limit=4", *QUIET]
    for name in ("first_entrant", "last_entrant"):
        (tmp_path / f"{name}.py").write_text(source)
        options.append(f"+leaderboard.proxies.{name}={{function:{name}.mine}}")
    monkeypatch.syspath_prepend(tmp_path)
    command(*options).succeeded()
    (tmp_path / "first_entrant.py").write_text(source.replace("std", "mean"))
    command(*options).refused("earlier version", "first_entrant.py")


def test_predict_reports_the_rows_that_it_was_not_given(tmp_path, command):
    command(PREDICT, "benchmark=micro", "predict.labels=20", "predict.trials=3", *QUIET).succeeded()
    trials = defaultdict(list)
    for row in read_rows(tmp_path / "run/scores.csv"):
        trials[row["trial"]].append([float(row[name]) for name in ("score", "accuracy", "low", "high")])
    assert [len(rows) for rows in trials.values()] == [280] * 3
    metrics, every = read_result(tmp_path / "run")["metrics"], [r for rows in trials.values() for r in rows]
    each = [stats.spearmanr([row[:2] for row in rows]).statistic for rows in trials.values()]
    assert metrics["spearman"] == pytest.approx(fmean(each)) and metrics["spearman"] > 0.85
    assert metrics["coverage"] == pytest.approx(fmean(low <= y <= high for _, y, low, high in every))


def test_predict_ranks_blank_rows_listed_ones_and_a_sample(tmp_path, command):
    truth = {arch.text: accuracy for arch, accuracy in MICRO_TASK.accuracies().items()}
    texts = sorted(truth)
    lines = [f"{text},{truth[text] if row % 10 == 0 else ''}" for row, text in enumerate(texts[:250])]
    (tmp_path / "listed.txt").write_text("\n".join(texts[240:]))
    for folder, order in (("run", 1), ("reversed", -1)):
        (tmp_path / "mine.csv").write_text("\n".join(["arch,accuracy", *lines[::order]]))
        options = (
            "benchmark=file",
            "benchmark.path=mine.csv",
            "arch=listed.txt",
            "predict.sample=40",
            "seed=1",
        )
        assert "is given 20" in command(PREDICT, *options, *QUIET, folder=folder).succeeded()
    rows, again = (read_rows(tmp_path / folder / "predictions.csv") for folder in ("run", "reversed"))
    scores = {row["arch"]: float(row["score"]) for row in rows}
    assert scores == pytest.approx({row["arch"]: float(row["score"]) for row in again})
    known = [text for text in scores if text in truth]
    assert 275 <= len(known) < len(rows) <= 315
    assert stats.spearmanr([(scores[text], truth[text]) for text in known]).statistic > 0.8
    assert read_architecture(tmp_path / "run/best_arch.yaml")[0].text == max(scores, key=scores.get)


def test_a_bound_on_the_sample_drops_no_measurement(tmp_path, command):
    options = "benchmark=micro", "predict.sample=30", "predict.max_params=0.2M", "predict.trials=1"
    assert "From all 300" in command(PREDICT, *options, *QUIET).succeeded()
    sizes = [int(row["params"]) for row in read_rows(tmp_path / "run/predictions.csv")]
    assert len(sizes) == 30 and max(sizes) <= 200_000


def test_a_bound_that_nothing_meets_is_blamed_on_its_own_key(command):
    options = "benchmark=micro", "predict.sample=30", "predict.max_params=10", "predict.trials=1"
    command(PREDICT, *options, *QUIET).refused("predict: no architecture meets")


def test_predict_can_use_any_proxy(tmp_path, command):
    options = PREDICT, *on_table(tmp_path), "predict.labels=8"
    command(*options, folder="without").succeeded()
    assert "also sees DSS" in command(*options, "proxy=dss", "predict.use_proxy=true").succeeded()
    assert read_scores(tmp_path / "run") != read_scores(tmp_path / "without")


@pytest.mark.parametrize(
    ("table", "option", "words"),
    [
        (TABLE, "predict.labels=2", "at least 5"),
        (TABLE, "predict.labels=50", "at most 13"),
        (TABLE, "predict.sample=9", "supernet=FILE"),
        (TABLE, "arch=pit:b16:l1-6-6:h2-2-2:r2", "one family"),
        ("\n".join(TABLE.splitlines()[:4]), "seed=0", "has 3"),
        ("arch,accuracy\n" + "".join(f"{text},70\n" for text in ACCURACIES), "seed=0", "are 70"),
    ],
    ids=range(6),
)
def test_predict_refuses(tmp_path, command, table, option, words):
    options = on_table(tmp_path)
    (tmp_path / "table.csv").write_text(table)
    command(PREDICT, *options, option).refused(words)
    assert not (tmp_path / "run").exists()


def test_guided_search_of_a_table_on_one_and_two_processes(tmp_path, command):
    options = GUIDED, "benchmark=micro", "search.evaluations=15", "search.max_params=500000", *QUIET
    command(*options).succeeded()
    run(*options, "trainer.devices=2", "hydra.run.dir=two", cwd=tmp_path).succeeded()
    rows, metrics = read_rows(tmp_path / "run/history.csv"), read_result(tmp_path / "run")["metrics"]
    assert rows == read_rows(tmp_path / "two/history.csv")
    truth = {a.text: value for a, value in MICRO_TASK.accuracies().items() if count_params(a) <= 500_000}
    assert len({row["arch"] for row in rows}) == 15
    assert all(float(row["score"]) == truth[row["arch"]] for row in rows)
    assert metrics["regret"] == pytest.approx(max(truth.values()) - metrics["score"])


def test_guided_search_of_a_space_by_a_proxy(tmp_path, command):
    options = "task=search", "search=guided", *on_space(tmp_path), "proxy=params", "search.evaluations=12"
    command(*options).succeeded()
    assert read_result(tmp_path / "run")["details"]["best_arch"].startswith("autoformer:d32:h2-2-2:r3-3-3")


def test_guided_search_by_hand_over_several_rounds(tmp_path, command):
    sheet, options = tmp_path / "sheet.csv", (GUIDED, "search.sheet=sheet.csv", "search.evaluations=12")
    options += "supernet=pit", "search.max_params=5M", "search.pool=200", *QUIET
    for measured, listed in ((0, 5), (5, 10), (10, 12)):
        assert f"{measured} of 12 are measured" in command(*options).succeeded()
        before = sheet.read_bytes()
        assert "0 proposals" in command(*options).succeeded()
        assert sheet.read_bytes() == before and not (tmp_path / "run/result.json").exists()
        sizes = {row["arch"]: count_params(parse_architecture(row["arch"])) for row in read_rows(sheet)}
        assert len(sizes) == listed and max(sizes.values()) <= 5e6
        sheet.write_text(
            "arch,accuracy\n" + "".join(f"{text},{size / 1e5}\n" for text, size in sizes.items())
        )
    assert "done" in command(*options).succeeded()
    assert read_result(tmp_path / "run")["metrics"]["params"] == max(sizes.values())
    assert min([*sizes.values()][5:]) > fmean([*sizes.values()][:5])
    sheet.write_text(sheet.read_text() + "pit:b16:l1-6-6:h2-2-2:r2,99\n")
    command(*options).succeeded()
    assert read_result(tmp_path / "run")["metrics"]["score"] == 99
    assert "13 of 15" in command(*options, "search.evaluations=15").succeeded()
    assert not (tmp_path / "run/result.json").exists()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["search.fitness=sheet"], "search.sheet=FILE"),
        (["search.fitness=table", "benchmark=none"], "benchmark="),
        (["search=evolution", "search.fitness=table"], "search=guided"),
        (["benchmark=micro", "search.max_params=10"], "no architecture meets"),
        (["benchmark=micro", "search.max_latency_ms=3"], "max_flops"),
        (["search.sheet=table.csv"], "supernet=FILE"),
        (["search.sheet=run/history.csv"], "another name"),
        (["search.sheet=new.xlsx"], ".csv"),
        (["checkpoint=absent.ckpt"], "absent.ckpt"),
    ],
)
def test_guided_search_refuses(tmp_path, command, options, words):
    on_table(tmp_path)
    command(GUIDED, *options, *QUIET).refused(words)
    assert (tmp_path / "table.csv").read_text() == TABLE and not (tmp_path / "run").exists()
