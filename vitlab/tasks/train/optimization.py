"""The optimiser and the scheduler that the config names, and which parameters they train."""

from functools import partial

import torch

from vitlab.config.instantiation import instantiate
from vitlab.config.schema import Config
from vitlab.errors import VitlabError
from vitlab.models.classifier import Classifier, head_prefixes
from vitlab.runtime.job import Job
from vitlab.training.optimization import Optimization, Schedule
from vitlab.training.recipe import require_peft


def configured_optimization(config: Config, job: Job) -> Optimization:
    """Return them after a trial on one parameter, so that a bad key is refused before any work."""
    _check_tune(config, job)
    scheduler = dict(config.scheduler)
    interval, monitor = scheduler.pop("interval"), scheduler.pop("monitor", None)
    optimization = Optimization(
        instantiate("optimizer", config.optimizer | {"_partial_": True}, partial),
        instantiate("scheduler", scheduler | {"_partial_": True}, partial),
        interval,
        monitor and str(monitor),
    )
    groups = [{"params": [torch.nn.Parameter(torch.zeros(2, 2))]}]
    optimizer = optimization.make_optimizer(groups, config.recipe.peak_lr, clips=True)
    Schedule(optimizer, optimization, config.recipe, steps=100)
    for name in ("optimizer", "scheduler"):
        job.record_code(name, getattr(optimization, name).func)
    return optimization


def head_of(classifier: Classifier) -> tuple[str, ...]:
    """Return what the names of the head's parameters start with, within any token feedback."""
    from vitlab.models.two_pass import without_feedback  # timm takes seconds to import

    return head_prefixes(without_feedback(classifier))


def _check_tune(config: Config, job: Job) -> None:
    tune = config.recipe.tune
    if tune == "lora":
        require_peft()
    # In a sweep over recipe.tune, each of these keys is meant for some of the jobs.
    tunes = {tune, *(other["recipe"].get("tune", "all") for other in job.spec.sweep_configs)}
    for key, reader in (("recipe.lora_rank", "lora"), ("recipe.pretrained_lr_scale", "all")):
        if key in job.spec.typed_keys and reader not in tunes:
            raise VitlabError(f"{key} would be ignored: it is for recipe.tune={reader}")
