"""Baselines, users' own proxies, ViT-Bench and feature collapse, as commands."""

import json
from random import Random

import pytest
from lightning import Trainer
from scipy import stats

from tests.data.pictures import write_tree
from tests.e2e.commands import read_result, read_rows, read_scores, run
from tests.e2e.miniature import ARCHS, QUIET, on_space, on_table
from tests.proxies.test_baselines import scorer
from vitlab.benchmarks.space_files import load_space
from vitlab.proxies.baselines.catalogue import BASELINES
from vitlab.search.module import SearchModule
from vitlab.search.strategies import Evolution
from vitlab.spaces.autoformer.architecture import as_family
from vitlab.spaces.budget import Budget
from vitlab.spaces.costs import count_params
from vitlab.spaces.dialects import parse_architecture

OWN_PROXY = """
import torch

def mine(network, batch):
    return {"size": sum(p.numel() for p in network.parameters()), "luck": torch.rand(()) + batch.arch.depth}

def wordy(network, batch):
    return "high"
"""


@pytest.mark.parametrize("name", BASELINES)
def test_every_baseline_ranks_a_table_and_ends_in_a_verdict(tmp_path, command, name):
    pictures = write_tree(tmp_path / "pictures", {"cats": 4, "dogs": 4})
    options, inputs = [*on_table(tmp_path), f"proxy={name}"], getattr(BASELINES[name], "inputs", None)
    if inputs in ("images", "labelled"):
        options += ["dataset=folder", f"dataset.root={pictures}"]
    if inputs in ("images", "labelled", "gaussian"):
        options.append("proxy.num_inputs=3")
    command(*options, "benchmark.limit=10").succeeded()
    result = read_result(tmp_path / "run")
    assert (result["metrics"]["n"], result["metrics"]["non_finite"]) == (10, 0)
    assert (len(set(read_scores(tmp_path / "run").values())) > 1) == (name != "depth")
    assert "parameter count here" in result["conclusions"][-1]
    assert ("approximation" in result["details"]["proxy"]) == (name == "dss_plus")


def test_ranks_are_taken_after_the_cache_and_the_variant_is_recorded(tmp_path, command):
    options = (*on_table(tmp_path), "proxy.variant=released")
    command(*options, "proxy=dss", "benchmark.limit=5", folder="some").succeeded()
    command(*options, "proxy=dss_plus").succeeded()
    result, rows = read_result(tmp_path / "run"), read_rows(tmp_path / "run/scores.csv")
    assert (result["metrics"]["from_cache"], result["details"]["variant"]) == (5, "released")
    ranks = sum(stats.rankdata([float(row[part]) for row in rows]) for part in ("diversity", "saliency"))
    assert [float(row["score"]) for row in rows] == ranks.tolist()
    assert read_scores(tmp_path / "run") == {
        arch.text: score for arch, score in zip(ARCHS, scorer("dss_plus", "released")(ARCHS), strict=True)
    }


def test_a_users_own_proxy_on_two_processes_and_after_an_edit(tmp_path):
    (tmp_path / "my_conf/proxy").mkdir(parents=True)
    (tmp_path / "my_conf/proxy/mine.yaml").write_text("name: mine\nfunction: my_proxies.mine\n")
    options = (*on_table(tmp_path), "--config-dir", "my_conf", "proxy=mine")
    for folder, source, devices in (("two", OWN_PROXY, 2), ("one", OWN_PROXY + "# edited\n", 1)):
        (tmp_path / "my_proxies.py").write_text(source)
        run(*options, f"trainer.devices={devices}", f"hydra.run.dir={folder}", cwd=tmp_path).succeeded()
        assert read_result(tmp_path / folder)["metrics"]["from_cache"] == 0
    rows = read_rows(tmp_path / "two/scores.csv")
    assert rows == read_rows(tmp_path / "one/scores.csv")
    assert [float(row["size"]) for row in rows] == [int(row["params"]) for row in rows]


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        (["proxy=snip"], ["SNIP needs labelled images", "dataset.root"]),
        (["proxy=snip", "dataset=shapes"], ["classes", "only 5 outputs"]),
        (["proxy=dss", "proxy.variant=paper"], ["proxy.variant", "released"]),
        (["proxy=meco", "+proxy.variant=released"], ["meco has only one"]),
        (["proxy=te_score", "proxy.num_inputs=1"], ["proxy.num_inputs", "2 or more"]),
        (["proxy=dss", "+proxy.engine=closed_form"], ["no closed form"]),
        (["proxy.name=mine"], ["mine", "az_nas", "proxy.function"]),
        (["+proxy.function=absent.mine"], ["No module named 'absent'"]),
        (["+proxy.function=math.pi"], ["no function pi(network, batch)"]),
        (["+proxy.function=own_proxies.wordy"], ["returned a str"]),
    ],
)
def test_bad_input(tmp_path, command, monkeypatch, overrides, words):
    (tmp_path / "own_proxies.py").write_text(OWN_PROXY)
    monkeypatch.syspath_prepend(tmp_path)
    command(*on_table(tmp_path), *overrides).refused(*words)


def test_a_search_by_ranks_ranks_its_whole_history_and_continues(tmp_path):
    on_space(tmp_path)

    def search(evaluations, checkpoint=None):
        strategy = Evolution(
            load_space(tmp_path / "space.yaml"), Budget(), population=4, mutations=2, crossovers=2
        )
        module = SearchModule(strategy, scorer("dss_plus"), evaluations, checkpoint=checkpoint)
        Trainer(max_epochs=1, accelerator="cpu", logger=False, enable_checkpointing=False).fit(module)
        return module.archive.trials

    trials = search(12)
    assert [trial.score for trial in trials] == scorer("dss_plus")([trial.arch for trial in trials])
    search(8, tmp_path / "search.json")
    assert search(12, tmp_path / "search.json") == trials


def test_an_exact_search_by_parameters(tmp_path, command):
    options = ("task=search", "search=exact", "proxy=params", "search.max_params=40000")
    command(*on_space(tmp_path), *options).succeeded()
    sizes = map(count_params, load_space(tmp_path / "space.yaml"))
    assert read_result(tmp_path / "run")["metrics"]["score"] == max(size for size in sizes if size <= 40000)


def test_vitbenchs_costs_are_its_own_whichever_network_is_scored(tmp_path, command):
    rng, space = Random(0), load_space("autoformer_tiny")
    table = [{"arch": space.draw(rng).text, "c100_kd_acc": 70 + row} for row in range(5)]
    (tmp_path / "table.json").write_text(json.dumps(table))
    options = ("+experiment=proxy_vitbench", f"benchmark.path={tmp_path / 'table.json'}", *QUIET)
    for name, family in (("auto", "autoformer"), ("vitbench_autoformer", "vitbench")):
        command(*options, "proxy.engine=closed_form", f"supernet={name}", folder=name).succeeded()
        for row in read_rows(tmp_path / name / "scores.csv"):
            arch = parse_architecture(row["arch"])
            assert (arch.family, int(row["params"])) == (family, count_params(as_family(arch, "vitbench")))


@pytest.mark.parametrize(
    ("overrides", "published"),
    [
        (["+experiment=proxy_vitbench"], 0.894),
        (["+experiment=proxy_pit"], 0.910),
        (["+experiment=proxy_pit", "benchmark.target=flower_kd_acc"], 0.953),
    ],
)
def test_vitbenchs_files_give_the_published_correlations(
    tmp_path, command, monkeypatch, data_file, overrides, published
):
    monkeypatch.setenv("VITLAB_DATA", str(data_file("benchmarks/gt_pit.pth").parents[1]))
    command(*overrides, *QUIET, "proxy.engine=closed_form").succeeded()
    assert read_result(tmp_path / "run")["metrics"]["spearman"] == pytest.approx(published, abs=0.02)


def test_collapse(tmp_path, command):
    command("+experiment=collapse", f"arch={ARCHS[0].text}", "proxy.features=q+E", *QUIET).succeeded()
    rows, metrics = read_rows(tmp_path / "run/spectra.csv"), read_result(tmp_path / "run")["metrics"]
    assert len(rows) == 26 + 64 + 26 + 24  # a row for each token and channel
    # Its 64 channels are made from 24.
    assert metrics["leading_share/q/embedding"] < min(24 / 64, metrics["noise_share/q/embedding"])
    assert (tmp_path / "run/spectra.png").is_file()
    command("+experiment=collapse", "proxy=dss", *QUIET, folder="other").refused("proxy.features")
