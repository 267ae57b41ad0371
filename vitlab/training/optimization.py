"""Any optimiser and any torch or timm scheduler, driven by a recipe."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from timm.scheduler.cosine_lr import CosineLRScheduler
from timm.scheduler.scheduler import Scheduler as TimmScheduler
from torch.optim import AdamW, Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from vitlab.errors import VitlabError, first_line
from vitlab.training.recipe import Recipe


@dataclass(frozen=True)
class Optimization:
    """The choice of an optimiser and a scheduler.

    `optimizer` is called with the parameter groups, and `scheduler` with the optimiser.

    Both are classes, functions or `functools.partial` objects. They are also given the recipe's values for
    those parameters that they have and leave unset: see `make_optimizer` and `Schedule`.
    """

    optimizer: Callable[..., Any] = AdamW
    scheduler: Callable[..., Any] = CosineLRScheduler
    interval: str = "step"  # or epoch: what the scheduler counts
    monitor: str | None = None  # the logged value that a plateau scheduler follows

    @property
    def warms_up(self) -> bool:
        """Whether the scheduler takes the recipe's warm-up."""
        return "warmup_t" in _open_parameters(self.scheduler)

    def make_optimizer(self, groups: list[dict[str, Any]], lr: float, *, clips: bool) -> Optimizer:
        offered: dict[str, Any] = {"lr": lr}
        is_adamw = getattr(self.optimizer, "func", self.optimizer) is AdamW
        if is_adamw and "foreach" in _open_parameters(self.optimizer):
            offered["fused"] = not clips  # Lightning cannot clip for a fused optimiser
        return _made("optimizer", self.optimizer, groups, offered, (Optimizer,))


class Schedule:
    """Sets the rate of each parameter group. A group's `lr_scale` multiplies it, under any scheduler."""

    def __init__(self, optimizer: Optimizer, settings: Optimization, recipe: Recipe, steps: int) -> None:
        """`steps` is the number of optimiser steps in an epoch."""
        self.optimizer, self.settings = optimizer, settings
        rate, in_epoch = optimizer.param_groups[0]["lr"], steps if settings.interval == "step" else 1
        self._shares = [group["lr"] * group.get("lr_scale", 1) / rate for group in optimizer.param_groups]
        offered = {
            # timm's names
            "t_initial": max(2, recipe.epochs * in_epoch),
            "t_in_epochs": settings.interval == "epoch",
            "lr_min": min(recipe.min_lr, recipe.peak_lr),
            "warmup_t": round(recipe.warmup_epochs * in_epoch),
            "warmup_lr_init": recipe.warmup_lr,
            # torch's names
            "total_steps": recipe.epochs * in_epoch,
            "T_max": recipe.epochs * in_epoch,
            "eta_min": min(recipe.min_lr, recipe.peak_lr),
            "max_lr": rate,
        }
        if settings.monitor:
            offered["mode"] = "max" if "top" in settings.monitor else "min"
        self.scheduler = _made(
            "scheduler", settings.scheduler, optimizer, offered, (LRScheduler, TimmScheduler)
        )
        if isinstance(self.scheduler, ReduceLROnPlateau) and settings.monitor is None:
            raise VitlabError("scheduler.monitor is missing; valid choices include val_top1, val_loss, loss")
        self._steps_taken, self._rate = 0, rate
        if isinstance(self.scheduler, LRScheduler):
            self._spread_rate()
        self._rates_set: list[float] | None = None
        self._first_rates = self._group_rates()

    def before_step(self, step: int) -> None:
        """Set the rates of optimiser step number `step`, counted from 0. It may be called again."""
        # A continued run's first rates come from its checkpoint.
        self._refuse_changed_rates(self._rates_set or (None if step else self._first_rates))
        if isinstance(self.scheduler, TimmScheduler):
            self.scheduler.step_update(step)
        elif self.settings.interval == "step" and not isinstance(self.scheduler, ReduceLROnPlateau):
            for _ in range(self._steps_taken, step):
                self._step()
        self._steps_taken, self._rates_set = step, self._group_rates()

    def after_epoch(self, finished: int, logged: Mapping[str, Any]) -> None:
        self._refuse_changed_rates(self._rates_set)
        monitor = self.settings.monitor
        if monitor and monitor not in logged:
            raise VitlabError(
                f"scheduler.monitor={monitor} is not logged; valid choices: {', '.join(logged)}"
            )
        value = float(logged[monitor]) if monitor else None
        if isinstance(self.scheduler, TimmScheduler):
            self.scheduler.step(finished, value)
        elif isinstance(self.scheduler, ReduceLROnPlateau):
            self._step(value)
        elif self.settings.interval == "epoch":
            self._step()
        self._rates_set = self._group_rates()

    def state_dict(self) -> dict[str, Any]:
        return {"scheduler": self.scheduler.state_dict(), "steps": self._steps_taken, "rate": self._rate}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.scheduler.load_state_dict(state["scheduler"])
        self._steps_taken, self._rate = state["steps"], state["rate"]

    def _group_rates(self) -> list[float]:
        return [float(group["lr"]) for group in self.optimizer.param_groups]

    def _refuse_changed_rates(self, expected: list[float] | None) -> None:
        if expected is not None and self._group_rates() != expected:
            raise VitlabError(
                "a callback changed the optimiser's learning rates, which the scheduler would overwrite; "
                "leave the callback out, and set the rates with a scheduler"
            )

    def _step(self, *value: float | None) -> None:
        self.optimizer.param_groups[0]["lr"] = self._rate  # many schedulers go on from the group's last rate
        self.scheduler.step(*value)
        self._spread_rate()

    def _spread_rate(self) -> None:
        """Set every group's rate from the first group's.

        A torch scheduler knows no `lr_scale` and may level the groups, so all follow the first group.
        """
        self._rate = float(self.optimizer.param_groups[0]["lr"])
        for group, share in zip(self.optimizer.param_groups, self._shares, strict=True):
            group["lr"] = self._rate * share


def _open_parameters(make: Callable[..., Any]) -> set[str]:
    """Return the parameters of `make`, without those that a `functools.partial` has set."""
    return (
        inspect.signature(getattr(make, "func", make)).parameters.keys()
        - getattr(make, "keywords", {}).keys()
    )


def _made(key: str, make: Any, first: Any, offered: Mapping[str, Any], kinds: tuple[type, ...]) -> Any:
    try:
        made = make(first, **{name: offered[name] for name in offered.keys() & _open_parameters(make)})
    except (TypeError, ValueError, RuntimeError, AssertionError) as error:
        raise VitlabError(f"{key}: {first_line(error)}") from error
    if not isinstance(made, kinds):
        raise VitlabError(f"{key}: gives a {type(made).__name__}, but a torch or timm {key} is needed")
    return made
