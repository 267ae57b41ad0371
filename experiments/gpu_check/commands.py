"""A miniature command for every task, and what must agree between devices. None needs a download."""

from importlib.util import find_spec
from typing import NamedTuple


class Command(NamedTuple):
    """`{NAME}` in a key is the folder of that command's run on the CPU, and `{photos}` that of the images."""

    keys: str
    reads: str  # FILE:KEY:COLUMN of a table, or the name of a metric
    limit: float = 1e-3  # of the difference, as a share of the largest value
    trains: bool = False
    uses_device: bool = True


_PHOTOS = "dataset=folder dataset.root={photos}"
_STEPS = "recipe.epochs=2 recipe.batch_size=8 recipe.device_batch_size=4 recipe.steps_per_epoch=4"
# Drop-path and erasing draw from the device's own generator, so only a run without them repeats the CPU's.
_BRIEF = f"{_PHOTOS} {_STEPS} recipe.warmup_epochs=0"
_EXACT = f"{_BRIEF} recipe.drop_path=0 recipe.erasing=0 trainer.precision=32"
_ARCH = "arch=autoformer:d32:h1-1-1:r2-2-2:i32:p8:c6"
_UNTRAINED = "backbone.pretrained=false recipe=retrain_cpu"
_SUPERNET = f"checkpoint={{supernet_train}}/model.ckpt {_PHOTOS}"
_TAILOR = (
    f"+experiment=tailor {_PHOTOS} supernet.backbones=[{{retrain_vit}}/model.ckpt] supernet.min_size=16 "
    "search.max_flops=1M search.evaluations=8 search.population=8 tailor.shortlist=2 tailor.epochs=1 "
    "recipe.batch_size=8"
)
_RUNTIME = "onnx" if find_spec("onnxruntime") else "torch"
_CALIBRATE = "+experiment=calibrate_small checkpoint={retrain_vit}/model.ckpt calibration.baseline.epochs=1"
_SCORES, _LOSSES = "scores.csv:arch:score", "history.csv:epoch:loss"
_MIXED = 0.1

COMMANDS = {
    "proxy": Command("+experiment=proxy_micro proxy=entropy benchmark.limit=8", _SCORES, 1e-5),
    "leaderboard": Command(
        "+experiment=leaderboard leaderboard=one_image leaderboard.limit=4", "leaderboard.csv:proxy:micro"
    ),
    "predict": Command(
        "+experiment=predict benchmark=micro benchmark.limit=16 predict.labels=8 predict.trials=2 "
        "predict.use_proxy=true proxy=entropy",
        "spearman",
        0.05,
    ),
    "search": Command("+experiment=search_micro proxy=entropy search=random search.evaluations=12", "score"),
    "search_latency": Command("+experiment=search_micro search=exact search.max_latency_ms=1000", "score"),
    "collapse": Command(f"+experiment=collapse {_ARCH}", "leading_share/m1/token", uses_device=False),
    "inspect": Command(f"+experiment=inspect {_ARCH}", "params", uses_device=False),
    "retrain": Command(f"+experiment=retrain_micro {_ARCH} {_EXACT}", _LOSSES, 1e-2, trains=True),
    "retrain_mixed": Command(
        f"+experiment=retrain {_ARCH} {_BRIEF} trainer.gradient_clip_val=1", _LOSSES, _MIXED, trains=True
    ),
    "retrain_vit": Command(
        f"+experiment=retrain backbone.name=test_vit {_UNTRAINED} {_EXACT}", _LOSSES, 1e-2, trains=True
    ),
    "retrain_cnn": Command(
        f"+experiment=retrain backbone.name=test_resnet {_UNTRAINED} {_BRIEF}", _LOSSES, _MIXED, trains=True
    ),
    "retrain_lora": Command(
        f"+experiment=retrain checkpoint={{retrain_vit}}/model.ckpt recipe=retrain_cpu "
        f"recipe.tune=lora {_EXACT}",
        _LOSSES,
        1e-2,
        trains=True,
    ),
    "transfer": Command(
        f"+experiment=transfer checkpoint={{retrain}}/model.ckpt recipe=transfer_cpu "
        f"recipe.img_size=48 {_EXACT}",
        _LOSSES,
        1e-2,
        trains=True,
    ),
    "distill": Command(
        f"+experiment=distill {_ARCH} checkpoint={{retrain_cnn}}/model.ckpt recipe=distill_cpu {_BRIEF} "
        "recipe.distillation.logit_weight=0.5",
        _LOSSES,
        _MIXED,
        trains=True,
    ),
    "supernet_train": Command(
        f"+experiment=supernet_train supernet=micro recipe=supernet_cpu {_BRIEF}",
        _LOSSES,
        _MIXED,
        trains=True,
    ),
    "benchmark_build": Command(
        f"+experiment=benchmark_build {_SUPERNET} benchmark.limit=6", "benchmark.csv:arch:accuracy", 0.2
    ),
    "evaluate": Command(f"+experiment=evaluate checkpoint={{retrain}}/model.ckpt {_PHOTOS}", "ece"),
    "classify": Command(
        "+experiment=classify checkpoint={retrain_vit}/model.ckpt dataset.root={photos}/test "
        "classify.features=true classify.explain=1 classify.pictures=2",
        "predictions.csv:path:confidence",
    ),
    "export": Command(
        "+experiment=export checkpoint={retrain}/model.ckpt export.format=vitlab", "params", uses_device=False
    ),
    "tailor": Command(
        f"{_TAILOR} tailor.distill=true tailor.runtime=torch trainer.precision=32",
        "candidates.csv:arch:score",
        1e-2,
        trains=True,
    ),
    "tailor_mixed": Command(
        f"{_TAILOR} tailor.distill=false tailor.runtime={_RUNTIME}",
        "candidates.csv:arch:score",
        _MIXED,
        trains=True,
    ),
    "calibrate": Command(
        f"{_CALIBRATE} {_BRIEF} recipe.epochs=1",
        "history.csv:arm:loss",
        _MIXED,
        trains=True,
    ),
    "diagnose": Command(
        "+experiment=diagnose checkpoint={calibrate} dataset.root={photos} diagnose.images=6 "
        "diagnose.examples=1 diagnose.shares=[1,0.5] diagnose.layers=[3]",
        "oracle",
        0.2,
    ),
}


class Timed(NamedTuple):
    what: str
    keys: str
    reads: str  # the seconds, as in a `Command`; of a table, the last row's


def timed_commands(is_full_size: bool) -> list[Timed]:
    """Return commands with the default batches, which must fit the device's memory too."""
    space, rows, images = ("autoformer_tiny", 1000, 64) if is_full_size else ("micro", 4, 4)
    arch = f"autoformer:d192:h{'-'.join('3' * 12)}:r{'-'.join('4' * 12)}" if is_full_size else _ARCH[5:]
    ranking, steps = f"task=proxy supernet={space} benchmark.limit=", 10 if is_full_size else 1
    return [
        Timed(f"Scoring {rows:,} of {space}", f"{ranking}{rows} proxy=entropy", "scoring_seconds"),
        *(
            Timed(
                f"{name} on 4 of {space}, {images} images",
                f"{ranking}4 proxy={name} proxy.num_inputs={images} {data}",
                "scoring_seconds",
            )
            for name, data in (("grasp", "dataset=shapes"), ("te_score", ""))
        ),
        Timed(
            f"Training {arch}, {steps * 2 * images:,} images with the published augmentation",
            f"+experiment=retrain arch={arch} {'dataset=shapes' if is_full_size else _PHOTOS} "
            f"recipe.epochs=2 recipe.warmup_epochs=0 recipe.batch_size={2 * images} "
            f"recipe.steps_per_epoch={steps}",
            "history.csv:epoch:seconds",
        ),
    ]
