"""The tasks, and the keys that each reads. A key that the user sets and the task does not read is refused."""

from collections.abc import Iterable
from typing import NamedTuple

from vitlab.config.experiments import experiment_tasks
from vitlab.config.keys import is_within
from vitlab.config.running import GENERAL_ARGUMENTS
from vitlab.errors import VitlabError


class Task(NamedTuple):
    module: str  # within `vitlab.tasks`; it has `run(config, job) -> Report`
    reads: tuple[str, ...]  # a group stands for all its keys
    one_process: bool = False


_EVERY_TASK = ("task", "seed", "logger", "trainer.accelerator", "trainer.devices", "trainer.workers")
_TRAINER = tuple(f"trainer.{name}" for name in GENERAL_ARGUMENTS)
_MODEL = ("arch", "default_arch", "checkpoint", "backbone", "supernet")
_CANDIDATES = ("arch", "benchmark", "supernet")
_SUPERNET_WEIGHTS = (
    "checkpoint",
    "supernet",
    "backbone.mean",
    "backbone.std",
    "backbone.crop_pct",
    "backbone.weights",
)
_FILES = ("dataset.name", "dataset.root", "dataset.classes", "dataset.bit_depth")
_SCORING = ("proxy", "dataset", *_SUPERNET_WEIGHTS, *_TRAINER)
_TRAINING = ("dataset", "recipe", "optimizer", "scheduler", "trainer", "callbacks")
_EVOLUTION = ("name", "evaluations", "population", "parents", "mutations", "crossovers")
_BUDGET = ("min_params", "max_params", "max_flops", "max_latency_ms", "latency_batch_size", "latency_threads")
_TUNING = (
    "lr",
    "weight_decay",
    "batch_size",
    "device_batch_size",
    "label_smoothing",
    "flip",
    "drop_path",
    "keep",
    "tune",
    "lora_rank",
)
_TAILORING = (
    *(f"search.{key}" for key in (*_EVOLUTION, *_BUDGET, "shape_mutation", "block_mutation")),
    *(f"recipe.{key}" for key in _TUNING),
    *("optimizer", "scheduler"),
)

# Each name is also a file of `conf/task`.
TASKS = {
    "proxy": Task("ranking.proxy", (*_CANDIDATES, *_SCORING)),
    "collapse": Task("ranking.collapse", (*_MODEL, "proxy", "dataset"), one_process=True),
    "leaderboard": Task("ranking.leaderboard", ("leaderboard", "dataset", *_TRAINER)),
    "predict": Task("ranking.predict", ("predict", *_CANDIDATES, *_SCORING), one_process=True),
    "search": Task("search.task", ("search", *_CANDIDATES, *_SCORING, "evaluate.batch_size", "callbacks")),
    "tailor": Task("tailor.task", ("tailor", "supernet", "proxy", "dataset", "trainer", *_TAILORING)),
    "inspect": Task("use.inspect", _MODEL, one_process=True),
    "retrain": Task("train.retrain", (*_MODEL, *_TRAINING)),
    "transfer": Task("train.transfer", (*_MODEL, *_TRAINING)),
    "distill": Task("train.distill", (*_MODEL, *_TRAINING)),
    "supernet_train": Task("train.supernet_train", ("supernet", "backbone.img_size", *_TRAINING)),
    "benchmark_build": Task(
        "ranking.benchmark_build", (*_CANDIDATES, *_SUPERNET_WEIGHTS, "dataset", "evaluate", *_TRAINER)
    ),
    "evaluate": Task("use.evaluate", (*_MODEL, "dataset", "evaluate", *_TRAINER)),
    "classify": Task("use.classify", (*_MODEL, *_FILES, "classify"), one_process=True),
    "export": Task("use.export", (*_MODEL, "export"), one_process=True),
    "calibrate": Task("calibrate.task", (*_MODEL, *_TRAINING, "calibration", "evaluate.split")),
    "diagnose": Task(
        "diagnose.task", (*_MODEL, "dataset", "diagnose", "calibration.dim", "evaluate", *_TRAINER)
    ),
}


def reads(task: str, key: str) -> bool:
    """Return whether `task` reads `key` or, where that is a group, any key of it."""
    known = (*_EVERY_TASK, *TASKS[task].reads)
    return is_within(key, known) or any(is_within(name, [key]) for name in known)


def check_keys_are_read(task: str, keys: Iterable[str]) -> None:
    """Refuse the first of `keys` that only other tasks read."""
    for key in sorted(keys):
        if not reads(task, key) and (readers := {name for name in TASKS if reads(name, key)}):
            names = ", ".join(name for name, own in experiment_tasks().items() if own in readers)
            raise VitlabError(
                f"{key}: the {task} task does not read it; leave it out, "
                f"or choose an experiment that does: {names}"
            )
