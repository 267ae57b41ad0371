"""`python -m vitlab` in real processes that are forked with the third-party libraries already imported.

Importing those takes longer than most commands here run. vitlab itself is imported anew in each process.
"""

import atexit
import gc
import multiprocessing
import os
import runpy
import site
import subprocess
import sys
import tempfile
import threading
import traceback
from pathlib import Path

LIBRARIES = ["lightning", "timm", "wandb", "hydra", "matplotlib.backends.backend_agg"]
SERVER = multiprocessing.get_context("forkserver")
SERVER.set_forkserver_preload(LIBRARIES)


class ForkedCommand:
    """As much of Popen as the tests use, for a command in a process group of its own."""

    def __init__(self, arguments, cwd, env):
        self._scratch = tempfile.TemporaryDirectory()
        self._outputs = [Path(self._scratch.name, name) for name in ("stdout", "stderr")]
        self._process = SERVER.Process(target=_command, args=(arguments, cwd, env, self._outputs))
        self._process.start()
        self.pid, self.kill, self.terminate = self._process.pid, self._process.kill, self._process.terminate

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._process.join()
        self._scratch.cleanup()

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def send_signal(self, number):
        os.kill(self.pid, number)

    def communicate(self, timeout):
        self._process.join(timeout)
        assert self.returncode is not None, "it hangs"
        return [path.read_text(encoding="utf-8") for path in self._outputs]


class _ForkingPopen(subprocess.Popen):
    """Where vitlab starts itself again, the child skips the exec."""

    def __init__(self, command, *positional, **options):
        if command[:3] == [sys.executable, "-m", "vitlab"]:

            def instead_of_exec():
                os.closerange(3, os.sysconf("SC_OPEN_MAX"))  # as exec does, which lets the parent go on
                _run_and_exit(command[3:], options["env"])

            options["preexec_fn"] = instead_of_exec
        super().__init__(command, *positional, **options)


def _command(arguments, cwd, env, outputs):
    os.setsid()
    os.chdir(cwd)
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), descriptor)
    multiprocessing.set_start_method(None, force=True)  # image decoders start as they do for a user
    subprocess.Popen = _ForkingPopen
    gc.freeze()  # or the collector would write to, and so copy, the server's pages
    _run_and_exit(arguments, env)


def _run_and_exit(arguments, env):
    """What the interpreter does from its start to its end."""
    atexit._clear()  # the parent's would delete what all forks share, such as W&B's folder for media
    os.environ.clear()
    os.environ.update(env)
    sys.argv = ["vitlab", *arguments]
    sys.path[:0] = [str(Path.cwd()), *env["PYTHONPATH"].split(os.pathsep)]
    for name in [name for name in sys.modules if name.split(".")[0] in ("vitlab", "sitecustomize")]:
        del sys.modules[name]
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8")
    gc.enable()
    status = 0
    try:
        site.execsitecustomize()
        runpy.run_module("vitlab", run_name="__main__")
    except SystemExit as error:
        status = error.code or 0
    except BaseException:
        traceback.print_exc()
        status = 1
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    os._exit(status)
