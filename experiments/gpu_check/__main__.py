"""Runs every task and every proxy on a GPU and on the CPU, compares the results, and prints timings."""

import argparse
import sys
import tempfile
import time
from itertools import chain
from pathlib import Path

import torch

from experiments.gpu_check.checks import Checker
from experiments.gpu_check.commands import COMMANDS, timed_commands
from experiments.gpu_check.scores import score_checks


def main(arguments: list[str]) -> str | None:
    """Return what went wrong, if anything did."""
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["scores", *COMMANDS, "timings"]
    parser.add_argument("parts", nargs="*", metavar="part", help=f"by default all: {', '.join(parts)}")
    parser.add_argument(
        "--device",
        choices=("cuda", "simulated", "cpu"),
        default="cuda",
        help="the last two need no GPU, and time miniature networks in place of AutoFormer-Tiny",
    )
    chosen = parser.parse_args(arguments)
    if not set(wanted := chosen.parts or parts) <= set(parts):
        parser.error(f"valid parts: {', '.join(parts)}")
    if (is_real := chosen.device == "cuda") and not torch.cuda.is_available():
        return "There is no CUDA GPU here. ARGS='--device simulated' runs the checks on a simulation of one."
    print(torch.cuda.get_device_name() if is_real else chosen.device, f"torch {torch.__version__}", sep=", ")
    began, failures = time.perf_counter(), 0
    with tempfile.TemporaryDirectory(prefix="vitlab-") as folder:
        checker = Checker(Path(folder), chosen.device)
        for check in chain(
            score_checks(chosen.device) if "scores" in wanted else (),
            (checker.compared(name) for name in COMMANDS if name in wanted),
            (checker.timed(*each) for each in timed_commands(is_real) if "timings" in wanted),
        ):
            print(check, flush=True)
            failures += bool(check.faults)
    print(f"In all: {time.perf_counter() - began:.0f} s.")
    return f"Failed checks: {failures}." if failures else None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
