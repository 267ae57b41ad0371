import pytest

from tests.e2e.commands import run, run_here
from tests.e2e.miniature import on_table
from vitlab.benchmarks.published import PUBLISHED

TINY = "+experiment=proxy_tiny logger=none"
BEFORE_TORCH = {
    f"{TINY} proxy.typo=1": ("unknown key 'proxy.typo'", "valid choices", "proxy.features"),
    f"{TINY} +proxy.typo=1": ("unknown key 'proxy.typo'", "valid choices", "proxy.features"),
    f"{TINY} proxy.features=m1+m3": ("proxy.features", "unknown feature 'm3'", "valid choices", "gelu_out"),
    f"{TINY} proxy.u=0": ("proxy.u=0", "out of range", "from 1"),
    f"-m {TINY} proxy.features=m1,m3": ("proxy.features", "'m3'", "valid choices"),
}
SEARCH, TRAIN = "+experiment=search_tiny", "+experiment=retrain_micro"
OTHERS = {
    f"{SEARCH} recipe=retrain_cpu recipe.epochs=3": ("recipe: the search task does not", "retrain_micro"),
    f"{SEARCH} recipe.epochs=3": ("recipe.epochs: the search task does not", "calibrate_demo"),
    f"-m {SEARCH} export.onnx=true,false": ("export.onnx: the search task", "that does: export\n"),
    f"{TINY} trainer.gradient_clip_val=1": ("the proxy task does not read it", "transfer"),
    f"{TRAIN} trainer.accelerator=mps": ("trainer.accelerator", "lacks the float64", "auto or cpu"),
    f"{TRAIN} trainer.max_epochs=3": ("trainer.max_epochs", "recipe.epochs"),
    f"{TRAIN} +trainer.accumulate_grad_batches=2": ("recipe.device_batch_size",),
    f"{TRAIN} trainer.limit_test_batches=2": ("whole split",),
    f"{TRAIN} trainer.gradient_clip=1": ("did you mean trainer.gradient_clip_val?",),
    f"{TRAIN} trainer.strategy=ddp_spawn": ("trainer.strategy='ddp_spawn'", "'ddp'"),
    f"{TRAIN} ckpt_path=a.ckpt": ("checkpoint=FILE", "hydra.run.dir"),
    f"{TRAIN} data.batch_size=8": ("recipe.batch_size",),
    f"{TRAIN} dataset.batch_size=8": ("recipe.batch_size",),
    f"{TRAIN} model.optimizer.lr=0.1": ("set recipe.lr",),
    f"{TINY} sead=1": ("unknown key 'sead'", "did you mean seed?"),
    f"{TINY} proxy=entrpy": ("unknown proxy 'entrpy'", "valid choices", "min_eigen"),
    "+experiment=tiny": ("unknown experiment 'tiny'", "valid choices", "proxy_tiny"),
    f"{TINY} proxy.u=198": ("proxy.u=198", "out of range", "valid choices: 1 to 197"),
    f"{TINY} proxy.u=1,4": ("proxy.u=1,4", "add -m"),
    f"-m {TINY} proxy.u=198,199": ("2 of 2 jobs failed", "proxy.u=198", "1 to 197"),
    f"-m {TINY} proxy=entropy,nothing": ("unknown proxy 'nothing'", "min_eigen"),
    f"-m {TINY} +proxy.typo=1,2": ("unknown key 'proxy.typo'",),
    f"{TINY} benchmark.path=absent.csv": ("absent.csv",),
    f"{TINY} benchmark=file": ("benchmark.path is missing",),
    f"{TINY} hydra.run.dir=${{nothing}}": ("nothing",),
    f"{TINY} proxy.u=${{nothing}}": ("nothing", "proxy.u"),
    f"{TINY} proxy.u.x=1": ("'proxy.u.x'", "proxy.u has no keys"),
    f"{TINY} hydra.run.dir=": ("hydra.run.dir is empty",),
    "logger=null": ("unknown logger 'null'", "csv, none, tensorboard, wandb"),
    f"{TINY} --quick": ("--quick", "--help"),
    "proxy_tiny": ("'proxy_tiny'", "key=value"),
    "+experiment=proxy_small logger=none": ("AutoFM_small.json", "not on this machine", "save it as"),
}


@pytest.mark.parametrize("command", BEFORE_TORCH | OTHERS)
def test_one_line_and_no_folder(tmp_path, command):
    runner = run if command in BEFORE_TORCH else run_here
    runner(*command.split(), cwd=tmp_path).refused(*(BEFORE_TORCH | OTHERS)[command])
    assert not list(tmp_path.rglob("*"))


def test_a_damaged_published_table_is_no_reason_to_fall_back(tmp_path):
    path = tmp_path / "data" / PUBLISHED["ood_tiny"].relative_path
    path.parent.mkdir(parents=True)
    path.write_text('{"0": {"net_setting"')
    run(*TINY.split(), cwd=tmp_path, env={"VITLAB_DATA": path.parents[1]}).refused(path, "damaged", "replace")
    assert not (tmp_path / "outputs").exists()


def test_a_damaged_table_of_the_users(tmp_path):
    overrides = on_table(tmp_path)
    run_here(*overrides, "benchmark.target=top5", cwd=tmp_path).refused("'top5'", "valid choices: accuracy")
    with (tmp_path / "table.csv").open("a") as file:
        file.write("autoformer:d24:h1-,70\n")
    run_here(*overrides, cwd=tmp_path).refused(tmp_path / "table.csv", "line 18")
    assert not (tmp_path / "outputs").exists()


@pytest.mark.parametrize("folder", ["mine", "mine/new/deep"])
def test_the_users_own_empty_folder_stays(tmp_path, folder):
    (tmp_path / "mine").mkdir()
    run_here("proxy.u=0", f"hydra.run.dir={folder}", cwd=tmp_path).refused("proxy.u")
    assert list(tmp_path.rglob("*")) == [tmp_path / "mine"]


@pytest.mark.parametrize("sweep", [(), ("-m", "seed=0,1")])
@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("defaults: [search_tiny, _self_]\nrecipe: {epochs: 3}", "recipe.epochs"),
        ("defaults: [search_tiny, {override /recipe: retrain_cpu}]", "recipe"),
    ],
)
def test_an_unread_key_in_the_users_own_experiment(tmp_path, text, key, sweep):
    (tmp_path / "mine/experiment").mkdir(parents=True)
    (tmp_path / "mine/experiment/own.yaml").write_text(f"# @package _global_\n{text}")
    outcome = run_here("--config-dir", "mine", "+experiment=own", *sweep, cwd=tmp_path)
    outcome.refused(f"{key}: the search task does not read it", "retrain_micro")
    assert [path.name for path in tmp_path.iterdir()] == ["mine"]


def test_an_unread_key_is_refused_without_torch(tmp_path):
    command = "+experiment=search_tiny", "recipe=retrain_cpu", "recipe.epochs=3"
    outcome = run(*command, cwd=tmp_path, python=["-X", "importtime"])
    imported = {line.rpartition("|")[2].strip() for line in outcome.stderr.splitlines()}
    assert "does not read it" in outcome.stderr
    assert "hydra" in imported and "torch" not in imported
