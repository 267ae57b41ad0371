"""Checks a sweep before a launcher, such as submitit, sends its jobs to other machines."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from hydra.experimental.callback import Callback
from omegaconf import DictConfig

_checks: list[Callable[[Any], None]] = []  # Hydra builds the callback, so it cannot be handed one


class _Refusal(BaseException):
    """Carries an error out of a Hydra callback.

    Hydra turns a callback's Exception into a warning, and would submit the jobs all the same.
    """


class CheckBeforeSubmitting(Callback):
    """A Hydra callback, named in conf/config.yaml, that runs the check before a sweep is submitted."""

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        if _checks and config.hydra.runtime.choices["hydra/launcher"] != "basic":
            try:
                _checks[-1](config.hydra)
            except Exception as error:
                raise _Refusal(error) from None


@contextmanager
def checking_before_submission(check: Callable[[Any], None]) -> Iterator[None]:
    """Within this context, call `check` with Hydra's settings before a launcher submits jobs.

    Its errors stop the sweep.
    """
    _checks.append(check)
    try:
        yield
    except _Refusal as refusal:
        raise refusal.args[0] from refusal.args[0].__cause__
    finally:
        _checks.pop()
