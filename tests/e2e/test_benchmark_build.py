import argparse
import json
import os
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from timm.data import ImageNetInfo

from tests.data.pictures import write_tree
from tests.e2e.commands import read_result, read_rows, run, run_here
from tests.e2e.miniature import QUIET, SPACE
from vitlab.benchmarks.published import MICRO_TABLE
from vitlab.benchmarks.space_files import load_space
from vitlab.models.checkpoints import save_checkpoint
from vitlab.models.classifier import from_arch
from vitlab.storage.checksums import file_sha256

BUILD = ("+experiment=benchmark_build", "benchmark.limit=12")


@pytest.fixture
def keys(tmp_path):
    """A supernet with random weights, and coloured images in five classes."""
    rng = np.random.default_rng(0)
    for split, count in (("train", 10), ("test", 7)):
        for label in range(5):
            (folder := tmp_path / "images" / split / f"class{label}").mkdir(parents=True)
            for index in range(count):
                Image.fromarray(rng.integers(256, size=(2, 2, 3), dtype=np.uint8)).save(
                    folder / f"{index}.png"
                )
    (tmp_path / "space.yaml").write_text(SPACE)
    supernet, generator = (
        from_arch(load_space(tmp_path / "space.yaml").supernet, seed=0),
        torch.Generator().manual_seed(0),
    )
    for parameter in supernet.network.parameters():
        parameter.data.normal_(0, 0.3, generator=generator)
    supernet.spec = replace(supernet.spec, trained=True, is_supernet=True)
    save_checkpoint(tmp_path / "supernet.ckpt", supernet)
    return ["checkpoint=supernet.ckpt", "dataset=folder", "dataset.root=images", *QUIET]


def test_the_table_matches_evaluate_on_any_process_count_and_proxy_reads_it(tmp_path, keys):
    run_here(*BUILD, *keys, "supernet=space.yaml", "hydra.run.dir=one", cwd=tmp_path).succeeded()
    run(
        *BUILD, *keys, "supernet=space.yaml", "trainer.devices=2", "hydra.run.dir=two", cwd=tmp_path
    ).succeeded()
    rows = read_rows(tmp_path / "one/benchmark.csv")
    assert rows == read_rows(tmp_path / "two/benchmark.csv") and len(rows) == 12
    assert rows[0]["accuracy"] != rows[-1]["accuracy"]
    for name, row in (("best", rows[0]), ("worst", rows[-1])):
        run_here(
            "+experiment=evaluate", *keys, f"arch={row['arch']}", f"hydra.run.dir={name}", cwd=tmp_path
        ).succeeded()
        assert read_result(tmp_path / name)["metrics"]["top1"] == pytest.approx(float(row["accuracy"]))
    table = ("benchmark=file", "benchmark.path=one/benchmark.csv")
    run_here("+experiment=proxy_tiny", *table, *QUIET, "hydra.run.dir=proxy", cwd=tmp_path).succeeded()
    scored = {row["arch"]: row["accuracy"] for row in read_rows(tmp_path / "proxy/scores.csv")}
    assert scored == {row["arch"]: row["accuracy"] for row in rows}


@pytest.mark.parametrize("strategy", ["search.fitness=accuracy", "search=guided"])
def test_a_search_by_inherited_accuracy_never_sees_the_test_labels(tmp_path, keys, strategy):
    search = (
        "+experiment=search_micro",
        "supernet=space.yaml",
        "search.min_params=null",
        "search.evaluations=70" if "accuracy" in strategy else "search.evaluations=12",
    )
    search += (strategy, *keys, "dataset.val_fraction=0.4")
    assert "on 20 validation images" in run_here(*search, "hydra.run.dir=before", cwd=tmp_path).succeeded()
    test = tmp_path / "images/test"
    for old, new in (("class0", "swap"), ("class1", "class0"), ("swap", "class1")):
        (test / old).rename(test / new)
    run_here(*search, "hydra.run.dir=after", cwd=tmp_path).succeeded()
    history = read_rows(tmp_path / "before/history.csv")
    assert history == read_rows(tmp_path / "after/history.csv") and len({row["score"] for row in history}) > 1


@pytest.mark.parametrize("task", [(*BUILD, "supernet=space.yaml"), ("+experiment=evaluate",)])
def test_a_run_continues_on_a_copy_of_the_images(tmp_path, keys, task):
    def unfinished_run():
        (tmp_path / "run/result.json").unlink(missing_ok=True)
        return run_here(*task, *keys, "hydra.run.dir=run", cwd=tmp_path)

    unfinished_run().succeeded()
    assert "already finished" in run_here(*task, *keys, "hydra.run.dir=run", cwd=tmp_path).succeeded()
    assert "Continuing" in unfinished_run().succeeded()
    os.utime(picture := tmp_path / "images/test/class0/0.png", (0, 0))
    assert "Continuing" in unfinished_run().succeeded()
    Image.new("RGB", (64, 64)).save(picture, compress_level=0)
    run_here(*task, *keys, "hydra.run.dir=run", cwd=tmp_path).refused("images differed")
    unfinished_run().refused("images differed")


def test_a_supernet_of_no_bundled_space_needs_its_space_named(tmp_path, keys):
    run_here(*BUILD, *keys, cwd=tmp_path).refused("supernet", "name the space")


def test_the_official_layout_on_corrupted_images(tmp_path, data_file):
    with torch.serialization.safe_globals([argparse.Namespace]):
        official = torch.load(data_file("autoformer-parity/supernet.pth"), weights_only=True)
    head = {"head.weight": torch.zeros(1000, 128), "head.bias": torch.eye(1000)[3]}  # always the fourth class
    torch.save(official | {"model": official["model"] | head}, tmp_path / "supernet.pth")
    write_tree(tmp_path / "c", {f"fog/2/{wnid}": 1 for wnid in ImageNetInfo().label_names()[2:6]})
    (tmp_path / "archs.txt").write_text("autoformer:d64:h1-2:r2-3\nautoformer:d128:h2-1-1:r3-2-2\n")
    corrupted = ("dataset=imagenet_c", "dataset.root=c", "dataset.corruption=fog", "dataset.severity=2")
    subnets = ("checkpoint=supernet.pth", "arch=archs.txt")
    run_here(
        "+experiment=benchmark_build", *subnets, *corrupted, *QUIET, "hydra.run.dir=run", cwd=tmp_path
    ).succeeded()
    assert [float(row["accuracy"]) for row in read_rows(tmp_path / "run/benchmark.csv")] == [25, 25]


def test_the_bundled_table_needs_no_file_and_matches_its_provenance(tmp_path):
    run_here("+experiment=proxy_micro", *QUIET, "hydra.run.dir=run", cwd=tmp_path).succeeded()
    provenance, metrics = (
        json.loads(MICRO_TABLE.with_suffix(".json").read_text()),
        read_result(tmp_path / "run")["metrics"],
    )
    assert metrics["n"] == provenance["rows"] >= 200 and -1 < metrics["spearman"] < 1
    assert file_sha256(MICRO_TABLE) == provenance["sha256"]
