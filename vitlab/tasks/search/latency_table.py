"""The latencies of a space's parts on the job's device, measured once and then kept."""

import logging
from dataclasses import replace
from pathlib import Path

import torch

from vitlab.config.search import SearchConfig
from vitlab.models import latency
from vitlab.models.latency import Stopwatch, part_keys, predicted_latency
from vitlab.proxies.arithmetic import arithmetic
from vitlab.proxies.fingerprint import code_sha256
from vitlab.runtime.devices import Devices
from vitlab.runtime.job import Job
from vitlab.runtime.provenance import cpu_name, usable_cores
from vitlab.spaces.architecture import Architecture
from vitlab.spaces.space import Space
from vitlab.storage.atomic import write_json
from vitlab.storage.cache import NumberCache
from vitlab.storage.checksums import file_sha256, value_sha256
from vitlab.storage.formats import json_record
from vitlab.storage.locations import cache_dir

LATENCY_FORMAT = 1
SECONDS_PER_NETWORK = 1.0  # a front may have a hundred to time
log = logging.getLogger(__name__)


def timing_code_sha256() -> str:
    """Of the networks, and of the code that times them."""
    return value_sha256([code_sha256(), file_sha256(Path(latency.__file__))])


class LatencyTable:
    """A run that continues keeps the table in its folder, since a fresh one would move its budget."""

    def __init__(
        self, space: Space, config: SearchConfig, devices: Devices, job: Job, *, cached: bool
    ) -> None:
        is_gpu = devices.accelerator == "cuda"
        device = torch.device("cuda", devices.indices[0]) if is_gpu else torch.device("cpu")
        self.stopwatch = Stopwatch(
            device, config.latency_batch_size, config.latency_threads or usable_cores()
        )
        hardware = (
            torch.cuda.get_device_name(device)
            if is_gpu
            else f"{cpu_name()}, {self.stopwatch.threads} threads"
        )
        self.setting = f"{hardware}, batch {config.latency_batch_size}"
        self._path = job.path / "latency.json"
        self.parts_setting, self.parts = (
            _read(self._path, space)
            if self._path.is_file()
            else (self.setting, self._measured(space, cached))
        )
        self.predict = predicted_latency(self.parts)

    def measure(self, arch: Architecture) -> float:
        """Return the milliseconds that the whole network takes now."""
        return replace(self.stopwatch, seconds=SECONDS_PER_NETWORK).time_networks([arch])[0]

    def save(self) -> None:
        write_json(
            self._path, {"format": LATENCY_FORMAT, "setting": self.parts_setting, "milliseconds": self.parts}
        )

    def _measured(self, space: Space, cached: bool) -> dict[str, float]:
        members: list[Architecture] = list(space.extremes())
        keys = sorted(part_keys(members))
        # Keyed by the whole set of parts: times from different occasions do not compare well.
        cache = NumberCache(
            cache_dir() / "latency", {"setting": self.setting, "code": timing_code_sha256(), "parts": keys}
        ).within(arithmetic(self.stopwatch.device))
        if cached and (rows := cache.read(["ms"])):
            log.info("Latencies come from the cache (%s); proxy.cache=false measures afresh.", self.setting)
            return {key: row[0] for key, row in rows.items()}
        log.info("Measuring the latency of %d parts (%s).", len(keys), self.setting)
        parts = self.stopwatch.time_parts(members)
        if cached:
            cache.write(list(parts), {"ms": list(parts.values())})
        return parts


def _read(path: Path, space: Space) -> tuple[str, dict[str, float]]:
    """Return what the parts were timed on, and their milliseconds."""
    with json_record(path, LATENCY_FORMAT, "is damaged or not this search's; choose another folder") as saved:
        keys = sorted(part_keys(space.extremes()))
        return saved["setting"], {key: float(saved["milliseconds"][key]) for key in keys}
