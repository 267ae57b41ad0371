"""The tailor task: search, short trials, a full fine-tune, export, and one look at the test images."""

import logging
import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from random import Random

from vitlab.config.schema import Config
from vitlab.data.squares import Resizer
from vitlab.errors import VitlabError
from vitlab.models.checkpoints import CHECKPOINT_NAME, save_checkpoint
from vitlab.models.classifier import Classifier
from vitlab.models.exporting import require_onnx
from vitlab.models.products import has_fast_bfloat16
from vitlab.proxies.pretrained.features import Cutter
from vitlab.reports.report import Report
from vitlab.reports.tailoring import Tailored, tailoring_report
from vitlab.runtime.job import Job
from vitlab.search.module import SearchModule
from vitlab.search.strategies import check_budget
from vitlab.spaces.budget import Budget
from vitlab.spaces.counts import short_count
from vitlab.spaces.pretrained.architecture import PretrainedArch, parse_line
from vitlab.spaces.pretrained.space import PretrainedSpace
from vitlab.storage.steps import Steps
from vitlab.tasks.inputs.unread_settings import refuse_unread_settings, unread_by_tailoring
from vitlab.tasks.tailor import backbones, delivery, outcome, searching
from vitlab.tasks.tailor.calibrating import check_calibration, finisher
from vitlab.tasks.tailor.finals import Finals
from vitlab.tasks.tailor.images import Images, heads_that_fit, images_for_own_head, images_to_learn_from
from vitlab.tasks.tailor.plan import (
    LATENCY_MARGIN,
    Clock,
    Plan,
    has_budget,
    make_plan,
    stage_passes,
    stated_limits,
    wants_front,
)
from vitlab.tasks.tailor.portable import portable_part
from vitlab.tasks.tailor.rivals import Rivals
from vitlab.tasks.tailor.shortlist import Shortlist
from vitlab.tasks.tailor.timing import Timer
from vitlab.tasks.tailor.tuner import Tuner
from vitlab.tasks.train.fitting import Fitting

SEARCH_TIME = 0.35  # the most of the remaining time that the search takes
UNTUNED_RESERVES = 3  # without trials, the rest of a shortlist only stands by for a missed latency
RESERVE_MARGINS = (0.8, 0.6)  # shares of the latency limit, for when no finalist keeps it
OWN_HEAD_DEPTH = 0.8  # such a head reads the last block, so few can go
FRONT_FOLDER, VERDICT_NAME = "front", "verdict.json"
log = logging.getLogger(__name__)


def run(config: Config, job: Job) -> Report:
    clock = Clock(config.tailor.minutes)
    _check(config)
    refuse_unread_settings(config, job, unread_by_tailoring)
    tailoring = Tailoring(config, job, clock)
    job.begin()
    try:
        return tailoring.run()
    finally:
        shutil.rmtree(tailoring.pictures, ignore_errors=True)


def _check(config: Config) -> None:
    if config.search.name not in ("evolution", "random", "pareto"):
        raise VitlabError(
            f"search={config.search.name} cannot tailor; valid choices: evolution, random, pareto"
        )
    if config.proxy.name not in ("probe", "entropy", "min_eigen"):
        raise VitlabError(
            f"proxy={config.proxy.name} cannot tailor; valid choices: probe, entropy, min_eigen"
        )
    if config.tailor.controls and not (config.tailor.epochs and has_budget(config)):
        raise VitlabError("tailor.controls trains rivals, so it needs a budget, and tailor.epochs above 0")
    if config.dataset.is_data_module:
        raise VitlabError(
            "dataset: tailoring resizes pictures itself, so it needs files or a Dataset of PIL images"
        )
    if config.tailor.runtime == "onnx":
        require_onnx(otherwise="tailor.runtime=torch needs none")


class Tailoring:
    """Constructing it checks and records every input; `run` does the work."""

    def __init__(self, config: Config, job: Job, clock: Clock) -> None:
        self.config, self.job, self.clock = config, job, clock
        self.fitting = fitting = Fitting(config, job)
        self.device = fitting.device
        if config.trainer.precision == "auto" and has_fast_bfloat16(self.device):
            fitting.precision = "bf16-mixed"
        self.steps: Steps = fitting.steps.within("steps")
        self.pictures: Path = self.steps.path(f"pictures-{job.rank}")
        self.timer = Timer(config, self.device)
        job.say_device(fitting.devices.describe())
        self.space, self.images = self._space_and_images()
        check_calibration(config, self.images)
        if config.tailor.portable:
            self.space = portable_part(self.space, job)

        check_budget(self.space, Budget(stated_limits(config)))
        self.plan = self.steps.read("plan.json", Plan.from_record) or self.steps.from_first(
            lambda: make_plan(self.space, self.images, config, self.timer, self.device, fitting.precision)
        )
        self.budget, self.timings = self.plan.budget(config), dict(self.plan.timings)
        self.space = backbones.within(self.space, self.budget, job)

    def _space_and_images(self) -> tuple[PretrainedSpace, Images]:
        config, job = self.config, self.job
        space = backbones.stated_space(config, job)
        if config.proxy.name != "probe" and min(*space.heads, *space.mlp) < 1:
            raise VitlabError(
                f"proxy={config.proxy.name} cannot score the narrowed networks of supernet.heads and "
                "supernet.mlp; proxy=probe can"
            )
        sources = backbones.look_up(space, job)
        if headed := heads_that_fit(sources, config):
            job.note("The backbones keep their own heads, and nothing is trained.")
            if "supernet.pooling" in (stated := {*job.spec.typed_keys, *job.spec.file_keys}):
                raise VitlabError(
                    "supernet.pooling would be ignored: a backbone's own head reads what it knows"
                )
            least = space.min_depth if "supernet.min_depth" in stated else OWN_HEAD_DEPTH
            space, sources = replace(space, pooling=(), min_depth=least), headed
        images = (images_for_own_head if headed else images_to_learn_from)(sources, config, job)
        return backbones.with_sources(space, sources, images.num_classes), images

    def run(self) -> Report:
        config, clock, space = self.config, self.clock, self.space
        self.steps.write("plan.json", self.plan.to_record())
        reached = self._largest_cost(self.budget)
        if is_capped := reached < self._largest_cost(Budget(self.budget.limits[:-1])):
            self.job.note(
                f"tailor.minutes={config.tailor.minutes:g} allows candidates of up to {short_count(reached)} "
                "multiply-accumulates on this device; raise it to search larger ones."
            )
        clock.expected = {
            stage: passes * reached / self.plan.speed
            for stage, passes in stage_passes(config, self.images).items()
        }
        largest = max(space.sizes(whole)[-1] for whole in space.wholes)
        sample = Resizer(self.images.sample, round(largest / 0.875), self.pictures / "sample")
        cutter = Cutter(sample, own_head=self.images.splits is None)
        scorer = searching.tailoring_scorer(space, cutter, config, self.fitting.precision)
        names = ", ".join(whole.backbone.short_name for whole in space.wholes)
        clock.announce("search", f"Searching {names} by {scorer}, in {self.fitting.precision}")
        search = searching.search(
            space, self.budget, scorer, self.fitting, self.steps, SEARCH_TIME * clock.left
        )

        tuner = Tuner(self.images, cutter, self.fitting, self.steps, self.device)
        finals = Finals(tuner, space, clock, self.plan.speed)
        ranking = self._tune_front(search, finals) if wants_front(config) else self._tune_best(search, finals)
        in_turn = chain(ranking, self._reserves(search))
        arch, model, exported = self._first_within_latency(in_turn, finisher(finals))
        before_rivals = clock.elapsed
        rivals = Rivals(finals, self.timer).trained()
        rivals_seconds = clock.elapsed - before_rivals
        if exported is None:  # only the first process reports
            return Report("", {})
        entrants = outcome.entrants(arch, model, exported, rivals, self.timer, tuner)
        caveats = list(self.images.caveats)
        if rivals and (is_capped or arch in finals.shortened):
            caveats.append(
                "tailor.minutes held back the winner's size or training, and not the rivals'; "
                "tailor.minutes=null compares them alike."
            )
        if any((self.job.path / FRONT_FOLDER).glob("*")):
            caveats.append(f"Tuned points of the front are in {self.job.path / FRONT_FOLDER}, by their cost.")
        result = Tailored(
            arch=arch,
            entrants=entrants,
            candidates=outcome.candidates(search.archive, finals, self.timings, config.search.max_latency_ms),
            scorer=str(scorer),
            runtime=str(self.timer),
            images=self.images.final,
            split=self.images.final_split,
            caveats=caveats,
            metrics={
                "val_top1": finals.finished[arch].top1,
                "search_seconds": search.search_seconds,
                "seconds_since_start": clock.elapsed - rivals_seconds,
            },
            details={"teacher": finals.teacher and finals.teacher.text, "precision": self.fitting.precision},
        )
        return tailoring_report(result, self.job.path)

    def _largest_cost(self, budget: Budget) -> int:
        founders = self.space.repairer(budget).founders(Random(0))
        return max((arch.macs for arch in islice(founders, 32) if arch), default=0)

    def _shortlisted(
        self,
        search: SearchModule,
        choose: Callable[[Shortlist], list[PretrainedArch]],
        margin: float = LATENCY_MARGIN,
        file: str = "shortlist.json",
    ) -> list[PretrainedArch]:
        """Return what `choose` takes within `margin` times the latency limit, and save it as a step."""
        archive, limit = search.archive, self.config.search.max_latency_ms

        def score(arch: PretrainedArch) -> float:
            return search.score([arch], self.device)[0]

        def chosen() -> dict[str, object]:
            stated, most_ms = Budget(stated_limits(self.config)), limit and margin * limit
            shortlist = Shortlist(
                archive, self.space, stated, score, self.timer.of_arch, self.timings, most_ms
            )
            scored, archs = len(archive), choose(shortlist)
            return {
                "archs": [arch.text for arch in archs],
                "scores": {trial.arch.text: trial.score for trial in archive.trials[scored:]},
                **replace(self.plan, timings=self.timings | shortlist.timed_now).to_record(),
            }

        if not self.steps.has(file):
            self.steps.write(file, self.steps.from_first(chosen))
        record = self.steps.read(file, dict) or {}
        self.timings = Plan.from_record(record).timings
        for text, found in record["scores"].items():
            if (arch := parse_line(text)) not in archive:
                archive.add_generation([arch], [found])
        return [parse_line(text) for text in record["archs"]]

    def _reserves(self, search: SearchModule) -> Iterator[PretrainedArch]:
        """Yield ever faster candidates. Each is chosen only once those before it have missed the limit."""
        for margin in RESERVE_MARGINS:
            choose = partial(Shortlist.best, count=1, has_trials=False)
            yield from self._shortlisted(search, choose, margin, f"reserve-{margin}.json")

    def _tune_best(self, search: SearchModule, finals: Finals) -> list[PretrainedArch]:
        settings = self.config.tailor
        count = settings.shortlist if settings.epochs else min(settings.shortlist, UNTUNED_RESERVES)
        choose = partial(Shortlist.best, count=count, has_trials=count > 1 and settings.epochs > 0)
        ranking = finals.ranked(self._shortlisted(search, choose))
        finals.choose_teacher(ranking[0])
        return ranking

    def _tune_front(self, search: SearchModule, finals: Finals) -> list[PretrainedArch]:
        """Tune a few points of the front in full, and return them in their order on validation images."""
        points = self._shortlisted(search, partial(Shortlist.along_front, count=self.config.tailor.shortlist))
        for place, arch in enumerate(points):
            model = finals.finish(arch, arch.macs / sum(point.macs for point in points[place:]))
            if self.job.is_main:
                save_checkpoint(self._front_folder(arch) / CHECKPOINT_NAME, model)
        return sorted(points, key=lambda arch: finals.finished[arch].loss or 0)

    def _front_folder(self, arch: PretrainedArch) -> Path:
        return self.job.path / FRONT_FOLDER / str(arch.macs)

    def _first_within_latency(
        self, ranking: Iterable[PretrainedArch], finish: Callable[[PretrainedArch], Classifier]
    ) -> tuple[PretrainedArch, Classifier, delivery.Exported | None]:
        """Only the first process exports. The files reach the run's folder once they have kept the limit.

        The timings are saved once one has kept it, so that a continued run has the same winner.
        """
        limit, staging = self.config.search.max_latency_ms, self.steps.path("exported")
        decided = self.steps.read(VERDICT_NAME, lambda record: dict(record["milliseconds"])) or {}
        measured = {}
        for arch in ranking:
            model, exported = finish(arch), None
            if self.job.is_main:
                log.info("\nExporting and timing %s.", arch.title)
                exported = delivery.export(model, staging, self.timer, self.config.seed)
                exported = exported._replace(milliseconds=decided.get(arch.text, exported.milliseconds))
                self.timings[arch] = exported.milliseconds
            measured[arch.text] = milliseconds = self.steps.broadcast(exported and exported.milliseconds)
            if limit is None or milliseconds <= limit:
                self.steps.write(VERDICT_NAME, {"milliseconds": measured})
                for file in staging.iterdir() if self.job.is_main else ():
                    file.replace(self.job.path / file.name)
                return arch, model, exported
            self.job.note(f"{arch.title} measured {milliseconds:.2f} ms, over the limit, and is passed over.")
            if self.job.is_main:
                shutil.rmtree(self._front_folder(arch), ignore_errors=True)
        raise VitlabError(
            f"no finalist kept max_latency_ms={limit:g} when it was timed again; on a quieter machine, "
            "run the same command into the same folder"
        )
