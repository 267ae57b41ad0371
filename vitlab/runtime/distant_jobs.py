"""Checks a sweep before a launcher, such as submitit, sends its jobs to other machines."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from hydra.experimental.callback import Callback
from omegaconf import DictConfig

_planners: list[Callable[[Any], None]] = []  # Hydra builds the callback, so it cannot be handed one


class _Refusal(BaseException):
    """Hydra turns a callback's Exception into a warning, and would submit the jobs all the same."""


class PlanBeforeSubmitting(Callback):
    """Named in conf/config.yaml."""

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        if _planners and config.hydra.runtime.choices["hydra/launcher"] != "basic":
            try:
                _planners[-1](config.hydra)
            except Exception as error:
                raise _Refusal(error) from None


@contextmanager
def planning_before_submission(plan: Callable[[Any], None]) -> Iterator[None]:
    """`plan` gets Hydra's settings before such a launcher starts, and its errors stop the sweep."""
    _planners.append(plan)
    try:
        yield
    except _Refusal as refusal:
        raise refusal.args[0] from refusal.args[0].__cause__
    finally:
        _planners.pop()
