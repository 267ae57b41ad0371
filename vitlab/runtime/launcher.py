"""Runs a job as several processes.

Lightning's own launcher repeats the command line, and with it a whole sweep. Here each process is handed
just its job, and Lightning finds the processes already there, as it would under torchrun.
torch.multiprocessing does not serve: it lets every process print its traceback, and stops orphans only on
Linux and only with SIGINT, which a process that waits for its peers does not notice.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from vitlab.errors import VitlabError, error_message, is_out_of_memory
from vitlab.runtime.job import JobSpec
from vitlab.runtime.provenance import usable_cores
from vitlab.storage.atomic import write_json

WORKER_FLAG = "--worker-of"
GRACE_SECONDS = 5


def launch(spec: JobSpec, processes: int) -> None:
    """Return when all processes have finished. If one fails, stop the others and raise its error."""
    with tempfile.TemporaryDirectory(prefix="vitlab-") as name:
        exchange = Path(name)
        (exchange / "job.json").write_text(json.dumps(asdict(spec)))
        shared = {"OMP_NUM_THREADS": str(max(1, usable_cores() // processes))} | dict(os.environ)
        shared |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(_free_port())}
        shared |= {"WORLD_SIZE": str(processes), "NODE_RANK": "0"}
        workers: list[subprocess.Popen[bytes]] = []
        try:
            for rank in map(str, range(processes)):
                with (exchange / f"{rank}.stderr").open("wb") as stderr:
                    command = [sys.executable, "-m", "vitlab", WORKER_FLAG, name]
                    environment = shared | {"RANK": rank, "LOCAL_RANK": rank}
                    workers.append(
                        subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stderr=stderr)
                    )
            failed = _first_failure(workers)
        finally:
            _stop(workers)
        # A process that meets bad input makes the others fail too; its message is the cause.
        for message in sorted(exchange.glob("*.error")):
            is_bad_input, text = json.loads(message.read_text())
            raise VitlabError(text) if is_bad_input else OSError(text)
        if failed is not None:
            sys.stderr.write((exchange / f"{failed}.stderr").read_text(errors="replace"))
            status = workers[failed].returncode
            if status == 128 + signal.SIGTERM:
                raise SystemExit(status)
            raise VitlabError(
                f"process {failed} of {processes} ended with status {status}; run again to continue"
            )


def work(exchange: Path, run: Callable[[JobSpec, int], None]) -> None:
    """Run the job as one of the launched processes, and leave any error for the launcher to report."""
    threading.Thread(target=_exit_with_launcher, daemon=True).start()
    rank = int(os.environ["RANK"])
    try:
        run(JobSpec(**json.loads((exchange / "job.json").read_text())), rank)
    except Exception as error:
        if isinstance(error, VitlabError | OSError) or is_out_of_memory(error):
            write_json(exchange / f"{rank}.error", [isinstance(error, VitlabError), error_message(error)])
        raise


def _exit_with_launcher() -> None:
    os.read(0, 1)  # returns when the launcher's end of the pipe closes, however it died
    os._exit(1)


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _first_failure(workers: list[subprocess.Popen[bytes]]) -> int | None:
    while True:
        statuses = [worker.poll() for worker in workers]
        if any(statuses):
            return next(rank for rank, status in enumerate(statuses) if status)
        if None not in statuses:
            return None
        time.sleep(0.05)


def _stop(workers: list[subprocess.Popen[bytes]]) -> None:
    deadline = time.monotonic() + GRACE_SECONDS
    for worker in workers:
        worker.terminate()
    for worker in workers:
        try:
            worker.wait(max(0, deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            worker.kill()
            worker.wait()
        if worker.stdin:
            worker.stdin.close()
