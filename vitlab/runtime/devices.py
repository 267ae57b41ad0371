"""Which devices a job runs on."""

import os
import shutil
import subprocess
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from vitlab.errors import VitlabError, first_line
from vitlab.runtime.provenance import cpu_name, usable_cores
from vitlab.runtime.torchrun import torchrun_group

if TYPE_CHECKING:
    import torch

MAX_CPU_PROCESSES = 256
MAX_AUTO_WORKERS = 12
DEVICE_FILES = Path("/dev")


class Devices(NamedTuple):
    accelerator: str  # cpu or cuda
    indices: list[int]  # one for each process of this node
    nodes: int = 1

    @property
    def processes(self) -> int:
        return self.nodes * len(self.indices)

    def of_process(self, rank: int = 0) -> "torch.device":
        """Return the device of the process of that rank."""
        import torch

        index = self.indices[rank % len(self.indices)]
        return torch.device("cuda", index) if self.accelerator == "cuda" else torch.device("cpu")

    def describe(self) -> str:
        """Return the hardware's name, and how many processes use it."""
        if self.accelerator == "cuda":
            import torch

            name = ", ".join(f"GPU {index} ({torch.cuda.get_device_name(index)})" for index in self.indices)
        else:
            name = f"CPU ({cpu_name()})"
        processes = f", {self.processes} processes" if self.processes > 1 else ""
        return name + processes + (f" on {self.nodes} nodes" if self.nodes > 1 else "")

    def data_workers(self, wanted: int | None) -> int:
        """Return how many processes decode images for each device."""
        if wanted is not None:
            return wanted
        if self.accelerator == "cpu":
            return 0  # they would only take cores from the network
        return min(MAX_AUTO_WORKERS, usable_cores() // len(self.indices))


def process_count(accelerator: str, devices: int | str | Sequence[int]) -> int:
    """Return how many processes a job has. Torch is imported only where GPUs must be counted."""
    return 1 if devices == 1 else len(choose_devices(accelerator, devices).indices)


def choose_devices(accelerator: str, devices: int | str | Sequence[int]) -> Devices:
    """Return the devices that a job runs on. On a GPU, float32 is from then on computed without TF32.

    Under torchrun, `devices` may only say which GPUs its processes take.
    """
    gpus, nodes = 0, 1
    if group := torchrun_group():
        nodes, uneven = divmod(group.processes, group.on_this_node)
        if uneven:
            raise VitlabError("torchrun: every node needs the same --nproc-per-node")
        count = devices if isinstance(devices, int | str) else len(set(devices))
        if count != group.on_this_node and devices not in (1, -1, "auto"):
            raise VitlabError(
                f"trainer.devices={devices}, but torchrun started {group.on_this_node} on this node; "
                "leave it out"
            )
        devices = group.on_this_node if isinstance(devices, int | str) else devices
    if accelerator != "cpu":
        gpus = _usable_gpus(accelerator)
    if accelerator not in ("auto", "cpu") and not gpus:
        raise VitlabError(
            f"trainer.accelerator={accelerator}: there is no CUDA GPU here; valid choices: auto, cpu"
        )
    most = gpus or MAX_CPU_PROCESSES
    if isinstance(devices, str) or devices == -1:
        indices = list(range(gpus or 1))
    else:
        indices = list(range(min(devices, most + 1)) if isinstance(devices, int) else dict.fromkeys(devices))
    if not indices or max(indices) >= most:
        limit = f"there are {gpus} GPUs" if gpus else f"a CPU job has at most {most} processes"
        raise VitlabError(
            f"trainer.devices={devices} is out of range: {limit}; valid choices: 1 to {most}, auto"
        )
    if gpus:
        from vitlab.models.arithmetic import turn_tf32_off

        turn_tf32_off()
    return Devices("cuda" if gpus else "cpu", indices, nodes)


def _usable_gpus(accelerator: str) -> int:
    """Count the GPUs. Where torch cannot use one that is there, stop: a CPU could take days, unnoticed."""
    import torch

    with warnings.catch_warnings(record=True) as caught:  # torch gives a driver's fault as a warning, once
        warnings.simplefilter("always", UserWarning)
        if torch.cuda.is_available():
            return torch.cuda.device_count()
    reasons = [
        " ".join(str(warning.message).split()) for warning in caught if warning.category is UserWarning
    ]
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if is_hidden or not (reasons or _has_nvidia_gpu()):
        return 0
    try:
        torch.cuda.init()
    except (AssertionError, RuntimeError) as error:  # the first is from a build without CUDA
        reasons.append(first_line(error))
    raise VitlabError(
        f"trainer.accelerator={accelerator}: torch {torch.__version__} cannot use this machine's NVIDIA GPU "
        f"({reasons[0] if reasons else 'it gives no reason'}); install a build of torch that suits the "
        "driver, or go on with trainer.accelerator=cpu"
    )


def _has_nvidia_gpu() -> bool:
    """Return whether this process may open one. Windows and WSL have no device files, only NVIDIA's tool."""
    if any(os.access(path, os.R_OK | os.W_OK) for path in DEVICE_FILES.glob("nvidia[0-9]*")):
        return True
    tool = shutil.which("nvidia-smi")
    return tool is not None and subprocess.run([tool, "-L"], capture_output=True, check=False).returncode == 0
