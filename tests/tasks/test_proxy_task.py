import hashlib

import pytest
import torch
import yaml
from PIL import Image
from scipy import stats

from tests.data.pictures import write_tree
from tests.e2e.commands import read_result, read_rows, read_scores, run_here
from tests.e2e.miniature import ACCURACIES, ARCHS, GEOMETRY, QUIET, TABLE, on_space, on_table
from tests.proxies.miniatures import trained
from vitlab.benchmarks.reading import read_table
from vitlab.models.checkpoints import save_checkpoint
from vitlab.models.classifier import from_arch
from vitlab.proxies.feature_proxy import FeatureProxy
from vitlab.proxies.forward import ForwardScorer
from vitlab.spaces.autoformer.architecture import AutoFormerArch
from vitlab.spaces.costs import count_flops, count_params


@pytest.fixture
def rank(tmp_path):
    def rank(name, *overrides):
        run_here(*on_table(tmp_path), *overrides, f"hydra.run.dir={name}", cwd=tmp_path).succeeded()
        return tmp_path / name

    return rank


def library_scores(**options):
    scores = ForwardScorer(FeatureProxy(estimator="abs"), **options)(ARCHS)
    return pytest.approx(dict(zip(ACCURACIES, scores, strict=True)), rel=1e-6)


def test_what_a_run_leaves(tmp_path):
    said = run_here(
        *on_table(tmp_path), "logger=csv", "seed=3", "hydra.run.dir=run", cwd=tmp_path
    ).succeeded()
    folder = tmp_path / "run"
    result, rows = read_result(folder), read_rows(folder / "scores.csv")
    assert (result["format"], result["task"], result["resumed"]) == (1, "proxy", False)
    written = [path.stat().st_mtime_ns for path in folder.iterdir() if path.name != "run.log"]
    assert (folder / "result.json").stat().st_mtime_ns == max(written)
    provenance, metrics = result["provenance"], result["metrics"]
    assert provenance["seed"] == yaml.safe_load((folder / "config.yaml").read_text())["seed"] == 3
    assert provenance["versions"]["torch"].startswith(torch.__version__.partition("+")[0])
    assert provenance["hardware"]["cores"] >= 1
    assert provenance["inputs"]["benchmark"]["sha256"] == hashlib.sha256(TABLE.encode()).hexdigest()

    assert list(rows[0]) == ["arch", "params", "flops", "score", "accuracy"]
    costs = {arch.text: (count_params(arch), count_flops(arch)) for arch in ARCHS}
    assert {row["arch"]: (int(row["params"]), int(row["flops"])) for row in rows} == costs
    columns = {name: [float(row[name]) for row in rows] for name in list(rows[0])[1:]}
    assert columns["score"] == sorted(columns["score"], reverse=True)
    for name, suffix in (("score", ""), ("params", "/params"), ("flops", "/flops")):
        for kind, statistic in (("spearman", stats.spearmanr), ("kendall", stats.kendalltau)):
            assert metrics[kind + suffix] == pytest.approx(statistic(columns[name], columns["accuracy"])[0])
    assert metrics["spearman/depth"] is None  # all rows have one depth
    table = read_table(folder / "scores.csv")
    assert dict(zip(table.archs, table.accuracies, strict=True)) == {a: ACCURACIES[a.text] for a in ARCHS}

    assert float(read_rows(folder / "metrics.csv")[0]["spearman"]) == metrics["spearman"]
    with Image.open(folder / "scores.png") as picture:
        assert picture.format == "PNG"
    assert "Scoring: 100%" in said
    for text in (said, *((folder / name).read_text(encoding="utf-8") for name in ("run.log", "report.html"))):
        for words in (rows[0]["arch"], "Spearman ρ", "Kendall τ", "FLOPs", f"{metrics['kendall']:.3f}"):
            assert words in text


def test_each_input_has_its_own_scores_despite_the_cache(tmp_path, rank):
    pictures = write_tree(tmp_path / "pictures", {"cats": 2, "dogs": 2})
    inputs = [
        (),
        ("seed=1",),
        ("proxy.noise=0.5",),
        ("proxy.sample_index=1",),
        ("dataset=shapes",),
        ("dataset=folder", f"dataset.root={pictures}"),
    ]
    folders = [rank(f"run{index}", "proxy.estimator=abs", *chosen) for index, chosen in enumerate(inputs)]
    assert [read_result(folder)["metrics"]["from_cache"] for folder in folders] == [0] * len(inputs)
    assert len({read_scores(folder)[ARCHS[0].text] for folder in folders}) == len(inputs)
    assert read_scores(folders[1]) == library_scores(seed=1)
    assert ".png" in " ".join(read_result(folders[-1])["notes"])


def test_a_supernet_checkpoint_gives_the_weights(tmp_path, rank):
    supernet, path = trained(AutoFormerArch(128, (2, 2), (3, 3), GEOMETRY)), tmp_path / "epoch=3.pth"
    torch.save({"model": supernet.state_dict()}, path)
    folder = rank("run", "proxy.estimator=abs", f"supernet.checkpoint={path}")
    assert read_scores(folder) == library_scores(supernet=supernet)
    assert read_scores(folder) != library_scores()
    assert read_result(folder)["provenance"]["inputs"]["checkpoint"]["path"] == str(path)


def test_a_run_folder_gives_the_weights_under_either_key(tmp_path, rank):
    supernet = from_arch(AutoFormerArch(32, (2, 2), (3, 3), GEOMETRY), seed=5)
    save_checkpoint(tmp_path / "trained/model.ckpt", supernet)
    one = rank("one", "proxy.estimator=abs", "checkpoint=trained")
    both = rank("both", "proxy.estimator=abs", "supernet.checkpoint=trained", "checkpoint=trained")
    assert read_scores(one) == read_scores(both) == library_scores(supernet=supernet.network)


def test_limits_choose_rows(rank):
    most = sorted(map(count_params, ARCHS))[9]
    folder = rank("run", f"benchmark.max_params={most}", "benchmark.limit=4")
    assert [int(row["params"]) <= most for row in read_rows(folder / "scores.csv")] == [True] * 4
    assert any("Reduced run" in note for note in read_result(folder)["notes"])


def test_one_architecture_is_scored_and_not_correlated(tmp_path, command):
    command("+experiment=proxy_micro", f"arch={ARCHS[3].text}", *QUIET).succeeded()
    folder = tmp_path / "run"
    assert list(read_scores(folder)) == [ARCHS[3].text]
    assert "spearman" not in read_result(folder)["metrics"]


@pytest.mark.parametrize("name", ["my runs, old", "a[1] (b) {c}", "数据 é", 'it\'s "x"=1', "2024"])
def test_awkward_paths(tmp_path, name):
    (tmp_path / name).mkdir()
    overrides = (*on_table(tmp_path / name), *on_space(tmp_path / name), f"hydra.run.dir={name}")
    run_here(*overrides, "proxy.engine=closed_form", cwd=tmp_path).succeeded()
    inputs = read_result(tmp_path / name)["provenance"]["inputs"]
    assert inputs["benchmark"]["path"] == str(tmp_path / name / "table.csv")
    assert inputs["space"]["path"] == str(tmp_path / name / "space.yaml")


def test_a_file_name_cannot_add_markup_to_the_page(tmp_path):
    run_here(*on_table(tmp_path, "<script>&.csv"), "hydra.run.dir=run", cwd=tmp_path).succeeded()
    page = (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;&amp;.csv" in page
    assert "<script" not in page
