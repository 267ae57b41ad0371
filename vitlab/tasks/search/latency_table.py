"""The latencies of a space's parts, or else of its members, measured once on the job's device and kept."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from random import Random

import torch

from vitlab.config.search import SearchConfig
from vitlab.errors import VitlabError
from vitlab.models.family import networks_of
from vitlab.models.latency import Stopwatch, is_timed_in_parts, part_keys, predicted_latency
from vitlab.proxies.fingerprint import code_sha256
from vitlab.proxies.score_cache import cache_setting
from vitlab.runtime.devices import Devices
from vitlab.runtime.job import Job
from vitlab.runtime.provenance import cpu_name, usable_cores
from vitlab.spaces.architecture import Architecture
from vitlab.spaces.space import Solvable, Space, extreme_members
from vitlab.storage.cache import NumberCache
from vitlab.storage.locations import cache_dir
from vitlab.storage.steps import Record, Steps

LATENCY_NAME = "latency.json"
SECONDS_PER_NETWORK = 1.0  # a front may have a hundred to time
SECONDS_PER_CANDIDATE = 0.05  # where every candidate is timed whole; the winner is timed again
log = logging.getLogger(__name__)


class LatencyTable:
    """A run that continues keeps the table in its folder, since a fresh one would move its budget."""

    def __init__(
        self, space: Space, config: SearchConfig, devices: Devices, job: Job, *, cached: bool
    ) -> None:
        is_gpu, device = devices.accelerator == "cuda", devices.of_process()
        self.stopwatch = Stopwatch(
            device, config.latency_batch_size, config.latency_threads or usable_cores()
        )
        hardware = (
            torch.cuda.get_device_name(device)
            if is_gpu
            else f"{cpu_name()}, {self.stopwatch.threads} threads"
        )
        self.setting = f"{hardware}, batch {config.latency_batch_size}"
        self._steps = Steps(job.path)
        self._is_saved = False
        members = list(extreme_members(space) or ())
        if not members or not is_timed_in_parts(members[0]):
            members = []  # candidates are timed whole
            if isinstance(space, Solvable):
                raise VitlabError(
                    f"the solver of {space.name} needs latency as a sum over blocks; "
                    "give its family Networks.shallowest, or search without latency"
                )
        saved = self._steps.read(LATENCY_NAME, partial(_parsed, members))
        self.parts_setting, self.parts = saved or (self.setting, self._measured(space, members, cached))
        self.predict: Callable[[Architecture], float] = (
            predicted_latency(self.parts)
            if members
            else networks_of(space.draw(Random(0))).latency_predictor(space, self._timed_once)
        )

    def measure(self, arch: Architecture) -> float:
        """Return the milliseconds that the whole network takes now."""
        return replace(self.stopwatch, seconds=SECONDS_PER_NETWORK).time_networks([arch])[0]

    def save(self) -> None:
        self._steps.write(LATENCY_NAME, {"setting": self.parts_setting, "milliseconds": self.parts})
        self._is_saved = True

    def _timed_once(self, arch: Architecture) -> float:
        if arch.text not in self.parts:
            (self.parts[arch.text],) = replace(self.stopwatch, seconds=SECONDS_PER_CANDIDATE).time_networks(
                [arch]
            )
            if self._is_saved:  # before that, the run has not claimed its folder
                self.save()
        return self.parts[arch.text]

    def _measured(self, space: Space, members: list[Architecture], cached: bool) -> dict[str, float]:
        if not members:
            return {}
        keys = sorted(part_keys(members))
        # Keyed by the whole set of parts: times from different occasions do not compare well.
        cache = NumberCache(
            cache_dir() / "latency", {"setting": self.setting, "code": code_sha256(), "parts": keys}
        ).within(cache_setting(members[0], self.stopwatch.device))
        if cached and (rows := cache.rows(["ms"])):
            log.info("Latencies come from the cache (%s); proxy.cache=false measures afresh.", self.setting)
            return {key: row["ms"] for key, row in rows.items()}
        log.info("Measuring the latency of %d parts (%s).", len(keys), self.setting)
        if self.stopwatch.device.type == "cuda":
            parts = self.stopwatch.fit_parts(members, partial(space.draw, Random(0)))
        else:
            parts = self.stopwatch.time_parts(members)
        if cached:
            cache.write(list(parts), {"ms": list(parts.values())})
        return parts


def _parsed(members: list[Architecture], saved: Record) -> tuple[str, dict[str, float]]:
    """Return what the table was timed on, and its milliseconds, which must cover the parts of `members`."""
    keys = sorted(part_keys(members) or saved["milliseconds"])
    return saved["setting"], {key: float(saved["milliseconds"][key]) for key in keys}
