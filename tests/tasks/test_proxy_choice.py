"""The default ranker, a user's own proxy YAML, and keys that a ranking task would ignore."""

import json

import pytest

from tests.e2e.commands import read_result, read_rows, read_scores, run
from tests.e2e.miniature import ARCHS, QUIET, on_space, on_table
from vitlab.benchmarks.audit import audit
from vitlab.benchmarks.suite import MICRO_TASK, PUBLISHED_TASKS
from vitlab.config.ranking import ProxyConfig
from vitlab.proxies.recommended import RecommendedScorer
from vitlab.reports.audit import verdict
from vitlab.tasks.inputs.candidates import Candidates

TINY, MICRO, PIT = (f"+experiment=search_{name} search.evaluations=2" for name in ("tiny", "micro", "pit"))
SAMPLE = "benchmark=none benchmark.limit=3"


def ranker(folder):
    result = read_result(folder)
    name = result["provenance"]["inputs"]["ranker"]["sha256"]
    assert any(note.startswith(f"Ranker: proxy={name} ") and "because" in note for note in result["notes"])
    return name


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        (TINY, "entropy"),
        (f"{TINY} search.max_params=6e6", "entropy"),
        (f"{TINY} search.max_params=9M", "recommended"),
        (f"{TINY} search.max_params=9M proxy.cache=false", "recommended"),
        (f"{TINY} search.max_flops=1.4G", "recommended"),
        (f"{TINY} supernet.img_size=64", "params"),
        (f"{PIT} search.max_params=8M", "recommended"),
        ("+experiment=search_tiny search=exact search.max_params=7M", "params"),
        (MICRO, "params"),
        (f"{MICRO} proxy=entropy", "entropy"),
        (f"{MICRO} proxy.u=8", "entropy"),
        (f"{MICRO} proxy=flops", "flops"),
        (f"{MICRO} dataset=shapes", "entropy"),
        (f"+experiment=proxy_tiny {SAMPLE}", "recommended"),
        (f"+experiment=proxy_pit {SAMPLE}", "recommended"),
        (f"+experiment=proxy_micro {SAMPLE}", "params"),
        ("+experiment=proxy_micro benchmark.limit=3", "entropy"),
        (f"+experiment=proxy_micro arch={ARCHS[0].text}", "entropy"),
    ],
)
def test_the_default_ranker(tmp_path, command, keys, expected):
    command(*keys.split(), *QUIET).succeeded()
    assert ranker(tmp_path / "run") == expected
    if expected == "params":
        rows = read_rows(next((tmp_path / "run").glob("[hs]*.csv")))
        assert all(float(row["score"]) == int(row["params"]) for row in rows)
        assert json.loads((tmp_path / "run/run.json").read_text())["config"]["proxy"]["name"] == "entropy"


def test_a_users_experiment_chooses_its_proxy(tmp_path, command):
    (tmp_path / "mine/experiment").mkdir(parents=True)
    (tmp_path / "mine/experiment/own.yaml").write_text(
        "# @package _global_\ndefaults: [search_micro, _self_]\nproxy: {u: 4}\n"
    )
    command("+experiment=own", "search.evaluations=2", "--config-dir", "mine", *QUIET).succeeded()
    assert ranker(tmp_path / "run") == "entropy"


def test_a_run_that_records_no_ranker_continues_with_the_configured_proxy(tmp_path, command):
    keys, folder = (*MICRO.split(), *QUIET), tmp_path / "run"
    command(*keys, "proxy=entropy").succeeded()
    history, record = read_rows(folder / "history.csv"), json.loads((folder / "run.json").read_text())
    del record["inputs"]["ranker"]
    record["overrides"].remove("proxy=entropy")
    (folder / "run.json").write_text(json.dumps(record))
    for _ in range(2):  # the first time rewrites the record
        (folder / "result.json").unlink()
        assert "Continuing" in command(*keys).succeeded()
        assert ranker(folder) == "entropy" and read_rows(folder / "history.csv") == history


def test_the_evidence_for_the_defaults(published):
    for name, task in (PUBLISHED_TASKS | {"micro": MICRO_TASK}).items():
        archs, accuracies = zip(*task.accuracies().items(), strict=True)
        trained = Candidates(archs, name, None, target=task.target).trained
        sentence = verdict(audit(trained, RecommendedScorer()(archs), accuracies))
        assert ("loses to" in sentence) == (name == "micro"), (name, sentence)


def test_a_users_proxy_takes_every_key_and_notices_an_edit_to_its_helper(tmp_path):
    (tmp_path / "my_conf/proxy").mkdir(parents=True)
    (tmp_path / "my_conf/proxy/mine.yaml").write_text("name: mine\nfunction: my_proxy.mine\n")
    (tmp_path / "my_proxy.py").write_text(
        "def mine(network, batch):\n    import helper\n    return helper.SIGN * len(batch.images)\n"
    )
    (tmp_path / "helper.py").write_text("SIGN = 1\n")

    def rank(folder, *keys):
        options = (*on_table(tmp_path), "--config-dir", "my_conf", "proxy=mine", "benchmark.limit=2")
        return run(*options, *keys, f"hydra.run.dir={folder}", cwd=tmp_path)

    rank("first").succeeded()
    keys = "cache=false num_inputs=3 noise=0.1 batch_size=2 inputs=gaussian combine=sum variant=intended"
    rank("keys", *(f"proxy.{key}" for key in keys.split())).succeeded()
    (tmp_path / "helper.py").write_text("SIGN = -1\n")
    rank("edited").succeeded()
    found = [set(read_scores(tmp_path / name).values()) for name in ("first", "keys", "edited")]
    assert found == [{1}, {3}, {-1}] and (tmp_path / "keys/progress").is_dir()
    rank("first").refused("helper.py")
    (tmp_path / "first/result.json").unlink()
    rank("first").refused("helper.py")


def test_every_proxy_key_can_be_typed_whatever_the_yaml_states(command):
    config = command("+experiment=proxy_tiny", "proxy=params", "--cfg", "job", "-p", "proxy").succeeded()
    typed = ProxyConfig.model_fields.keys() - {"auto", "custom"}  # those two are set by vitlab
    assert [key for key in typed if f"\n{key}:" not in config] == []


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("+experiment=proxy_micro proxy.engine=closed_form checkpoint=a.ckpt", "checkpoint would be ignored"),
        ("+experiment=proxy_micro proxy=recommended dataset=shapes", "dataset would be ignored"),
        ("+experiment=proxy_micro proxy=dss dataset=shapes", "own input"),
        ("+experiment=proxy_micro proxy=dss proxy.u=4", "proxy.u would be ignored"),
        ("+experiment=proxy_micro proxy=snip proxy.combine=ranks", "proxy.function"),
        (f"+experiment=proxy_micro arch={ARCHS[0].text} benchmark.limit=3", "benchmark.limit would be"),
        (f"{MICRO} arch={ARCHS[0].text}", "arch would be ignored"),
        (f"{MICRO} benchmark=micro", "benchmark would be ignored"),
        (f"{MICRO} search=exact", "search.evaluations would be ignored"),
        (f"{MICRO} search.latency_threads=2", "nothing is timed"),
        (f"{MICRO} search=pareto", "both params"),
        ("+experiment=search_guided benchmark=micro proxy=dss", "fitness is table"),
        ("+experiment=predict benchmark=micro proxy=dss", "use_proxy"),
        ("+experiment=predict benchmark=micro predict.max_params=1M", "predict.sample"),
        ("+experiment=leaderboard checkpoint=a.ckpt", "checkpoint"),
        ("+experiment=collapse proxy.u=2", "proxy.u"),
    ],
)
def test_a_key_that_would_be_ignored_is_refused(tmp_path, command, keys, words):
    command(*keys.split(), *QUIET).refused(words)
    assert not (tmp_path / "run").exists()


def test_a_sweep_may_have_a_key_for_only_some_of_its_jobs(tmp_path, command):
    keys = ("-m", *on_space(tmp_path), "benchmark.limit=2", "proxy.u=2")
    command(*keys, "proxy=entropy,params").succeeded()
    command(*keys, "proxy=flops,params", folder="none").refused("proxy.u would be ignored")
