"""The optimiser and the scheduler that the config names."""

from functools import partial

import torch

from vitlab.config.instantiation import instantiate
from vitlab.config.schema import Config
from vitlab.runtime.job import Job
from vitlab.training.optimization import Optimization, Schedule


def configured_optimization(config: Config, job: Job) -> Optimization:
    """Return them after a trial on one parameter, so that a bad key is refused before any work."""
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
