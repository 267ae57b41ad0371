"""What a run's budget and minutes allow, and how much of that time is left."""

import logging
import math
import time
from dataclasses import dataclass, field

import torch

from vitlab.config.schema import Config
from vitlab.errors import VitlabError
from vitlab.models.pretrained.latency import LatencyModel
from vitlab.models.pretrained.network import CutViT
from vitlab.proxies.pretrained.features import batch_size, precision_context
from vitlab.spaces.budget import Budget, Limit, optional_limit
from vitlab.spaces.costs import count_flops, count_params
from vitlab.spaces.pretrained.architecture import PretrainedArch, parse_line
from vitlab.spaces.pretrained.space import Genes, PretrainedSpace
from vitlab.storage.steps import Record
from vitlab.tasks.tailor.images import Images
from vitlab.tasks.tailor.timing import Timer, cheapest, first_timings

TRIAL_IMAGES = 1000  # that a short fine-tune learns from or is judged on
TRIAL_EPOCHS = (1, 2)  # of each round
TEACHER_COST = 8  # a teacher's multiply-accumulates, as a multiple of its student's
TRAINING_COST = 3.1  # a training step's time, as a multiple of a forward pass's
EXPORT_SECONDS = 30  # for what follows the last fine-tune
LATENCY_MARGIN = 0.95  # timings vary, so candidates must keep this share of the limit
_NEW_TRUNKS = 0.8  # the share of a search's candidates that need a pass of their own
_NEEDED_PASSES = 16_000  # rather than train on fewer images than this, smaller networks are searched
_USABLE_TIME = 0.7
log = logging.getLogger(__name__)


def stated_limits(config: Config) -> tuple[Limit, ...]:
    search = config.search
    params = optional_limit("params", count_params, search.min_params, search.max_params)
    return params + optional_limit("flops", count_flops, None, search.max_flops)


def has_budget(config: Config) -> bool:
    search = config.search
    return any(limit is not None for limit in (search.max_flops, search.max_params, search.max_latency_ms))


def wants_front(config: Config) -> bool:
    return config.search.name == "pareto" or not has_budget(config)


def final_stretch(config: Config) -> float:
    """Return the time of the last stage, as a multiple of its fine-tune's."""
    return 3 if config.tailor.calibrate else 1


def stage_passes(config: Config, images: Images) -> dict[str, float]:
    """Return each stage's work, in forward passes of one image through a candidate."""
    work = {"search": _NEW_TRUNKS * config.search.evaluations * len(images.sample)}
    if images.splits and (epochs := config.tailor.epochs):
        count, listed = len(images.splits.train), config.tailor.shortlist
        final = TRAINING_COST * max(count, min(epochs * count, _NEEDED_PASSES))
        if wants_front(config):
            return work | {"final": 2 * final}  # the cheaper points together cost about as much as the first
        trials = sum(-(-listed // 2**number) * length for number, length in enumerate(TRIAL_EPOCHS))
        work["trials"] = TRAINING_COST * trials * min(count, TRIAL_IMAGES) + listed * len(images.sample)
        if config.tailor.distill:
            work["teacher"] = TEACHER_COST * (count + len(images.sample)) + 2 * TRAINING_COST * TRIAL_IMAGES
        work["final"] = final * final_stretch(config)
    return work


@dataclass(frozen=True)
class Plan:
    """What was measured before the search. A continued run keeps it, and so searches the same networks."""

    speed: float  # multiply-accumulates a second
    most_macs: float  # that the run's minutes allow a candidate
    timings: dict[PretrainedArch, float] = field(default_factory=dict)

    def to_record(self) -> Record:
        timings = {arch.text: ms for arch, ms in self.timings.items()}
        return {
            "speed": self.speed,
            "most_macs": None if self.most_macs == math.inf else self.most_macs,
            "timings": timings,
        }

    @classmethod
    def from_record(cls, record: Record) -> "Plan":
        timings = {parse_line(text): ms for text, ms in record["timings"].items()}
        return cls(record["speed"], record["most_macs"] or math.inf, timings)

    def budget(self, config: Config) -> Budget:
        limits = stated_limits(config)
        if limit := config.search.max_latency_ms:
            most = max(LATENCY_MARGIN * limit, min(self.timings.values()))
            limits += (Limit("latency_ms", LatencyModel(self.timings), most=most),)  # type: ignore[arg-type]
        return Budget((*limits, Limit("flops", count_flops, most=self.most_macs)))


def make_plan(
    space: PretrainedSpace, images: Images, config: Config, timer: Timer, device: torch.device, precision: str
) -> Plan:
    """Refuse a latency that the smallest member misses."""
    timings = {}
    if limit := config.search.max_latency_ms:
        if (smallest := timer.of_arch(cheapest(space))) > limit:
            raise VitlabError(
                f"no architecture meets max_latency_ms={limit:g}: the smallest, {cheapest(space).title}, "
                f"takes {smallest:.2f} ms in {timer}"
            )
        timings = first_timings(space, timer, smallest, limit)
    speed, most = _speed(space, device, precision), math.inf
    if minutes := config.tailor.minutes:
        allowed = _USABLE_TIME * 60 * minutes * speed / sum(stage_passes(config, images).values())
        smallest_sizes = (
            space.build(Genes(whole, 0, reach, "cls"))
            for whole in space.wholes
            for reach in space.reaches(whole)
        )
        admitted = filter(Budget(stated_limits(config)).admits, smallest_sizes)
        most = max(allowed, 2 * min((arch.macs for arch in admitted), default=cheapest(space).macs))
    return Plan(speed, most, timings)


@torch.no_grad()
def _speed(space: PretrainedSpace, device: torch.device, precision: str) -> float:
    whole = min(space.wholes, key=lambda whole: whole.macs)
    arch = space.build(Genes(whole, 112, 4, "both"))
    network = CutViT(arch).to(device).eval()
    batch, seconds = torch.zeros(batch_size(arch, device), *arch.input_shape, device=device), []
    with precision_context(precision, device):
        for _ in range(4):
            start = time.perf_counter()
            network(batch).cpu()
            seconds.append(time.perf_counter() - start)
    return len(batch) * arch.macs / min(seconds)


class Clock:
    """Counts from the start of this process's run, and says at each stage how long the rest will take."""

    def __init__(self, minutes: float | None) -> None:
        self._start, self._limit = time.monotonic(), 60 * minutes if minutes else math.inf
        self.expected: dict[str, float] = {}  # seconds, for each stage in order

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._start

    @property
    def left(self) -> float:
        return self._limit - self.elapsed

    def spare_before(self, stage: str) -> float:
        """Return the seconds that may be spent while `stage` and all after it still fit."""
        return self.left - self._from(stage)

    def announce(self, stage: str, what: str) -> None:
        seconds = max(0, min(self._from(stage) + EXPORT_SECONDS, self.left))
        log.info(
            "\n%s. About %s left.", what, f"{seconds / 60:.0f} min" if seconds > 90 else f"{seconds:.0f} s"
        )

    def _from(self, stage: str) -> float:
        stages = list(self.expected)
        return sum(self.expected[name] for name in stages[stages.index(stage) :]) if stage in stages else 0
