"""Running `python -m vitlab`, and reading what it leaves."""

import csv
import io
import json
import logging
import os
import signal
import subprocess
import sys
import time
import warnings
from contextlib import ExitStack, chdir, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from tests.e2e.forking import ForkedCommand
from vitlab import cli

ROOT = Path(__file__).resolve().parents[2]
PATIENCE_SECONDS = 900  # only so that a hang ends


class Outcome(NamedTuple):
    status: int
    stdout: str
    stderr: str

    def succeeded(self):
        """Standard output, after a check that nothing went wrong."""
        assert (self.status, self.stderr) == (0, ""), f"{self.status}\n{self.stdout}\n{self.stderr}"
        return self.stdout

    def refused(self, *words):
        """The one line of an error, after a check that it holds all of `words`."""
        assert self.status == cli.BAD_INPUT, self
        assert len(self.stderr.splitlines()) == 1, self.stderr
        assert self.stderr.startswith("vitlab: "), self.stderr
        assert "Traceback" not in self.stdout + self.stderr, self
        for word in words:
            assert str(word) in self.stderr, f"{word} is not in: {self.stderr}"
        return self.stderr


@contextmanager
def started(*arguments, cwd, env=None, python=None):
    """The command as a process of its own. `env` adds variables, and None removes one.

    With `python`, a list of its arguments, a new interpreter starts; otherwise the process is forked.
    """
    variables = os.environ | {"PYTHONPATH": ROOT, "PYTHONIOENCODING": "utf-8"} | (env or {})
    env = {name: str(value) for name, value in variables.items() if value is not None}
    arguments = list(map(str, arguments))
    if python is None:
        process = ForkedCommand(arguments, cwd, env)
    else:
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, *python, "-m", "vitlab", *arguments]
        process = subprocess.Popen(
            command, cwd=cwd, env=env, encoding="utf-8", start_new_session=True, **pipes
        )
    with process:
        try:
            yield process
        finally:
            process.kill()


def finish(process):
    stdout, stderr = process.communicate(timeout=PATIENCE_SECONDS)
    return Outcome(process.returncode, stdout, stderr)


def wait_until(condition, process):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert process.poll() is None, f"it ended too early: {finish(process)}"
        assert time.monotonic() < deadline, "it hangs"
        time.sleep(0.005)


def run(*arguments, **options):
    with started(*arguments, **options) as process:
        return finish(process)


def run_here(*arguments, cwd):
    """Like `run`, but in this process, where a test can patch it. Not for W&B or several devices."""
    stdout, stderr, status = io.StringIO(), io.StringIO(), 0
    logger = logging.getLogger("vitlab")
    with ExitStack() as stack:
        stack.callback(logger.setLevel, logger.level)
        for number in (signal.SIGTERM, signal.SIGINT):
            stack.callback(signal.signal, number, signal.getsignal(number))
        for context in (
            mock.patch.object(sys, "argv", ["vitlab", *map(str, arguments)]),
            mock.patch.multiple(logger, handlers=[], propagate=True),
            mock.patch.dict(os.environ),
            warnings.catch_warnings(),
            chdir(cwd),
            redirect_stdout(stdout),
            redirect_stderr(stderr),
        ):
            stack.enter_context(context)
        try:
            cli.main()
        except SystemExit as error:
            status = error.code or 0
    return Outcome(status, stdout.getvalue(), stderr.getvalue())


def read_result(folder):
    return json.loads((folder / "result.json").read_text(encoding="utf-8"))


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def read_scores(folder):
    return {row["arch"]: float(row["score"]) for row in read_rows(folder / "scores.csv")}


def run_folders(root):
    """The folders of all finished runs below `root`."""
    return sorted(path.parent for path in root.rglob("result.json"))
