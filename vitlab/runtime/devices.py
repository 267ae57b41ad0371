"""Which devices a job runs on."""

from collections.abc import Sequence
from typing import NamedTuple

from vitlab.errors import VitlabError
from vitlab.runtime.provenance import usable_cores
from vitlab.runtime.torchrun import torchrun_group

MAX_CPU_PROCESSES = 256
MAX_AUTO_WORKERS = 12


class Devices(NamedTuple):
    accelerator: str  # cpu or cuda
    indices: list[int]  # one for each process of this node
    nodes: int = 1

    @property
    def processes(self) -> int:
        return self.nodes * len(self.indices)

    def data_workers(self, wanted: int | None) -> int:
        """How many processes decode images for each device."""
        if wanted is not None:
            return wanted
        if self.accelerator == "cpu":
            return 0  # they would only take cores from the network
        return min(MAX_AUTO_WORKERS, usable_cores() // len(self.indices))


def process_count(accelerator: str, devices: int | str | Sequence[int]) -> int:
    """It imports torch only where GPUs must be counted."""
    return 1 if devices == 1 else len(choose_devices(accelerator, devices).indices)


def choose_devices(accelerator: str, devices: int | str | Sequence[int]) -> Devices:
    """Under torchrun, `devices` may only say which GPUs its processes take."""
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
        import torch

        gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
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
    return Devices("cuda" if gpus else "cpu", indices, nodes)
