"""From a shortlist to tuned models: short trials, a teacher where it pays, and the full fine-tune."""

import logging
import math
from dataclasses import dataclass, field
from functools import cache, partial
from operator import itemgetter
from typing import Any

import torch

from vitlab.models.checkpoints import CHECKPOINT_NAME, save_checkpoint
from vitlab.models.classifier import Classifier
from vitlab.proxies.pretrained.features import Cutter, SharedFeatures
from vitlab.proxies.pretrained.scorers import ProbeScorer
from vitlab.search.halving import successive_halving
from vitlab.spaces.pretrained.architecture import PretrainedArch, parse_line
from vitlab.spaces.pretrained.space import PretrainedSpace
from vitlab.storage.checksums import value_sha256
from vitlab.tasks.tailor.plan import (
    EXPORT_SECONDS,
    TEACHER_COST,
    TRAINING_COST,
    TRIAL_EPOCHS,
    Clock,
    final_stretch,
)
from vitlab.tasks.tailor.tuner import Start, Tuned, Tuner

TEACHER_IMAGES = 256  # that choose the teacher
LEAST_HEAD_START = 0.05  # of the probe's first choice, as a share of its loss in the last trial
log = logging.getLogger(__name__)


def _name(stage: str, arch: PretrainedArch) -> str:
    return f"{stage}-{value_sha256(arch.text)[:8]}"


@dataclass
class Finals:
    tuner: Tuner
    space: PretrainedSpace
    clock: Clock
    speed: float
    trials: dict[PretrainedArch, Tuned] = field(default_factory=dict)  # each candidate's latest
    finished: dict[PretrainedArch, Tuned] = field(default_factory=dict)
    epochs: dict[PretrainedArch, int] = field(default_factory=dict)  # of each of those fine-tunes
    shortened: set[PretrainedArch] = field(default_factory=set)  # by tailor.minutes
    teacher: PretrainedArch | None = None  # the one that is used

    def __post_init__(self) -> None:
        self._features_of = cache(self.tuner.features_of)
        self.settings, self.job = self.tuner.config.tailor, self.tuner.fitting.job

    def ranked(self, shortlist: list[PretrainedArch]) -> list[PretrainedArch]:
        """Return the shortlist in the order that short fine-tunes give it on validation images."""
        if not (self.settings.epochs and self.tuner.val and len(shortlist) > 1):
            return shortlist
        self.clock.announce("trials", f"Trying the best {len(shortlist)} candidates")

        def loss(arch: PretrainedArch, number: int) -> float | None:
            name = _name(f"trial{number + 1}", arch)
            if not self._may_run(name, self._trial_seconds(arch, number), "final"):
                self.job.note("tailor.minutes cut the short fine-tunes short.")
                return None
            log.info("Round %s: %s", number + 1, arch.title)
            self.trials[arch] = self._trial(name, arch, number)
            return self.trials[arch].loss

        return successive_halving(shortlist, len(TRIAL_EPOCHS), loss, self._head_start())

    def _head_start(self) -> float:
        """Short trials flatter shallow networks, so one must win clearly to overrule the probe."""
        if self.tuner.config.proxy.name != "probe":
            return 0
        judged = sum(len(part.images) for part in self.tuner.parts.judges)
        return max(LEAST_HEAD_START, 1 / math.sqrt(judged))

    def choose_teacher(self, student: PretrainedArch) -> None:
        """Keep the best uncut backbone as the teacher, if it is asked for or a trial gains by it."""
        tuner, wish = self.tuner, self.settings.distill
        if not (self.settings.epochs and wish and (wish is True or tuner.val)):
            return
        if wish == "auto" and not self._may_run("teacher", self.clock.expected["teacher"], "final"):
            self.job.note("tailor.minutes left no time to try a teacher.")
            return
        self.clock.announce("teacher", "Trying a teacher")
        teacher = tuner.steps.once(
            "teacher/choice.json", partial(self._best_uncut, student), lambda r: parse_line(r["arch"])
        )
        if wish == "auto":
            last = len(TRIAL_EPOCHS) - 1
            alone = self._trial(_name(f"trial{last + 1}", student), student, last)
            taught = self._trial(_name("taught", student), student, last, teacher)
            assert alone.loss is not None and taught.loss is not None
            verdict = "is used" if taught.loss < alone.loss else "does not pay"
            self.job.note(
                f"Distillation from {teacher.title} {verdict}: validation loss {taught.loss:.3f}, against "
                f"{alone.loss:.3f} without."
            )
            if taught.loss >= alone.loss:
                return
        self.teacher = teacher

    def finish(self, arch: PretrainedArch, share: float = 1) -> Classifier:
        """Return the model after its full fine-tune, within `share` of the time that is left."""
        tuner, name = self.tuner, _name("final", arch)
        plan = tuner.steps.within(name)
        epochs, images = plan.once(
            "length.json", partial(self._length, arch, share), itemgetter("epochs", "images")
        )
        self.epochs[arch] = epochs
        if epochs < self.settings.epochs or images is not None:
            self.shortened.add(arch)
            done = f"{epochs} epochs" if images is None else f"{images:,} images"
            self.job.note(f"tailor.minutes shortened the fine-tuning to {done}.")
        if not epochs:
            if not plan.has(CHECKPOINT_NAME) and self.job.is_main:
                save_checkpoint(plan.path(CHECKPOINT_NAME), tuner.untuned(arch))
            plan.has(CHECKPOINT_NAME)  # the other processes wait here for the file
            model = tuner.saved(name)
            self.finished[arch] = Tuned(*tuner.validated(model), 0)
            return tuner.with_temperature(model)
        self.clock.announce("final", f"Fine-tuning {arch.title}")
        self.finished[arch] = self.tune(name, arch, epochs, self.teacher, most_images=images)
        return tuner.with_temperature(tuner.saved(name))

    def tune(
        self,
        name: str,
        arch: PretrainedArch,
        epochs: int,
        teacher: PretrainedArch | None,
        is_trial: bool = False,
        **options: Any,
    ) -> Tuned:
        def start() -> Start:
            return self.tuner.start(arch, self._features_of(teacher) if teacher else None, is_trial=is_trial)

        return self.tuner.tuned(name, start, epochs, is_trial=is_trial, **options)

    def _trial(
        self, name: str, arch: PretrainedArch, number: int, teacher: PretrainedArch | None = None
    ) -> Tuned:
        return self.tune(name, arch, TRIAL_EPOCHS[number], teacher, is_trial=True)

    def _trial_seconds(self, arch: PretrainedArch, number: int) -> float:
        return TRIAL_EPOCHS[number] * len(self.tuner.parts.trial.rows) * self._seconds_an_image(arch)

    def _seconds_an_image(self, arch: PretrainedArch) -> float:
        """Of training: as the first trial of `arch` took, or else as the device's speed suggests."""
        first = self.tuner.steps.within(_name("trial1", arch)).read("tuned.json", itemgetter("seconds"))
        if first is None:
            return TRAINING_COST * arch.macs / self.speed
        return float(first / TRIAL_EPOCHS[0] / len(self.tuner.parts.trial.rows))

    def _may_run(self, name: str, seconds: float, later_stage: str) -> bool:
        """The answer is saved, so that a continued run takes the same path."""

        def decide() -> dict[str, bool]:
            return {"runs": seconds + EXPORT_SECONDS <= self.clock.spare_before(later_stage)}

        return bool(self.tuner.steps.within(name).once("runs.json", decide, itemgetter("runs")))

    def _length(self, arch: PretrainedArch, share: float) -> dict[str, int | None]:
        if not self.settings.epochs:
            return {"epochs": 0, "images": None}
        count = len(self.tuner.labels)
        share /= final_stretch(self.tuner.config)
        affordable = share * max(0, self.clock.left - EXPORT_SECONDS) / (1.2 * self._seconds_an_image(arch))
        if affordable >= count:
            return {"epochs": math.floor(min(self.settings.epochs, affordable / count)), "images": None}
        return {"epochs": int(affordable >= self.tuner.config.recipe.batch_size), "images": int(affordable)}

    def _best_uncut(self, student: PretrainedArch) -> dict[str, str]:
        """Each backbone competes at the largest size within `TEACHER_COST` times the student's cost."""
        uncut = []
        for whole in self.space.wholes:
            sized = [whole.at_size(size) for size in self.space.sizes(whole)]
            uncut.append(
                max((arch for arch in sized if arch.macs <= TEACHER_COST * student.macs), default=sized[0])
            )
        sample = self.tuner.cutter.sample
        count = max(TEACHER_IMAGES, 4 * self.tuner.images.num_classes)
        cutter = Cutter(sample.part(range(min(count, len(sample.images))), "teacher"))
        scorer = ProbeScorer(SharedFeatures(cutter, self.tuner.fitting.precision), head_only=True)
        scores = scorer(uncut, self.tuner.device)
        return {"arch": uncut[int(torch.tensor(scores).nan_to_num(-math.inf).argmax())].text}
