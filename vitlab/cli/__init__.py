"""The command line: the list of experiments, and the exit status."""

import os
import signal
import sys
import traceback

from vitlab.config.experiments import experiments
from vitlab.errors import VitlabError, error_message, first_line, is_out_of_memory
from vitlab.runtime.console import discard_output, set_up_console
from vitlab.runtime.torchrun import torchrun_group

BAD_INPUT, BROKEN_PIPE = 2, 141


def _list_experiments() -> None:
    descriptions = experiments()
    width = max(map(len, descriptions))
    print("Usage: python -m vitlab +experiment=NAME [key=value ...]    (--help lists the keys)\n")
    print("\n".join(f"  {name:<{width}}  {description}" for name, description in descriptions.items()))


def _exit_on_signal(number: int, frame: object) -> None:
    # Schedulers signal the whole process group, and PyTorch raises when it sees an image decoder die.
    if hasattr(signal, "SIGCHLD"):
        signal.signal(signal.SIGCHLD, lambda *_: None)  # SIG_DFL would raise for one that is pending
    raise SystemExit(128 + number)


def _is_from_data_loader(error: RuntimeError) -> bool:
    """Return whether a data loader raised `error`.

    Torch has no error type for a loader's dead worker, so this goes by where the error was raised.
    """
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return str(frame.f_globals.get("__name__")).startswith("torch.utils.data")


def _fail(message: str, status: int = BAD_INPUT) -> None:
    print(f"vitlab: {message}", file=sys.stderr)
    sys.exit(status)


def main() -> None:
    set_up_console(speaks=not torchrun_group() or os.environ["RANK"] == "0")
    signal.signal(signal.SIGTERM, _exit_on_signal)
    try:
        if arguments := sys.argv[1:]:
            from vitlab.cli.command import run_command  # the list needs neither Hydra nor the schemas

            run_command(arguments)
        else:
            _list_experiments()
        sys.stdout.flush()
    except VitlabError as error:
        _fail(str(error))
    except BrokenPipeError:
        discard_output()
        sys.exit(BROKEN_PIPE)
    except OSError as error:
        _fail(error_message(error), 1)
    except RuntimeError as error:
        if is_out_of_memory(error):
            _fail(error_message(error), 1)
        if not _is_from_data_loader(error):
            raise
        if isinstance(error.__context__, SystemExit):  # the signal that ended this process ended it too
            raise error.__context__ from None
        _fail(f"an image decoder died ({first_line(error)}); lower trainer.workers", 1)
    except (KeyboardInterrupt, SystemExit) as error:
        # Lightning turns Ctrl-C into a silent exit with status 1.
        if not any(isinstance(cause, KeyboardInterrupt) for cause in (error, error.__context__)):
            raise
        _fail("interrupted; run again into the same folder (hydra.run.dir) to continue", 128 + signal.SIGINT)
