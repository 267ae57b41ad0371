"""What a user would make without tailoring, at the same budget and for the same epochs."""

import logging
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch

from vitlab.errors import VitlabError
from vitlab.models.backbones import from_backbone
from vitlab.models.classifier import Classifier, adapt
from vitlab.models.counting import measured_costs
from vitlab.models.pretrained.sources import source_named
from vitlab.models.seeding import seeded
from vitlab.spaces.budget import Budget
from vitlab.spaces.pretrained.architecture import PretrainedArch
from vitlab.spaces.pretrained.space import DEFAULT_BACKBONES
from vitlab.storage.checksums import value_sha256
from vitlab.tasks.tailor.backbones import with_sources
from vitlab.tasks.tailor.finals import Finals
from vitlab.tasks.tailor.plan import stated_limits
from vitlab.tasks.tailor.timing import Timer
from vitlab.tasks.tailor.tuner import Start, Tuned

CNN = "timm/resnet18.a1_in1k"
TIMM_RATE, CNN_RATES = 1e-4, (1e-3, 3e-3)
log = logging.getLogger(__name__)


class Rival(NamedTuple):
    title: str
    model: Classifier
    macs: int
    tuned: Tuned


class Rivals:
    def __init__(self, finals: Finals, timer: Timer) -> None:
        tuner = finals.tuner
        self.finals, self.tuner, self.space, self.timer = finals, tuner, finals.space, timer
        self.config, self.job = tuner.config, tuner.fitting.job
        self.epochs, self.latency = self.config.tailor.epochs, self.config.search.max_latency_ms

    def trained(self) -> dict[str, Rival]:
        """Return each wanted rival that has a size within the budget, by the name of its metric."""
        rivals: dict[str, Rival] = {}
        trainers = {"timm": self._timm, "hand_pick": self._hand_picks, "cnn": self._cnns}
        for name in dict.fromkeys(self.config.tailor.controls):
            try:
                entrants = list(trainers[name]())
            except VitlabError as error:  # a rival's failure must not cost the user their model
                self.job.note(f"Warning: the rival {name} is left out. {error}")
                continue
            if entrants:
                rivals[name] = min(entrants, key=lambda rival: rival.tuned.loss or 0)
            else:
                self.job.note(f"The rival {name} has no image size within the budget.")
        return rivals

    def _largest(self, name: str, sizes: Sequence[int], milliseconds: Callable[[int], float]) -> int | None:
        """The largest of `sizes` that also keeps the latency, found with few timings."""

        def find() -> dict[str, Any]:
            limit = self.latency
            count = (
                bisect_left(sizes, True, key=lambda size: milliseconds(size) > limit) if limit else len(sizes)
            )
            return {"size": sizes[count - 1] if count else None}

        steps = self.tuner.steps.within("rival-sizes")
        if not steps.has(f"{name}.json"):
            steps.write(f"{name}.json", steps.from_first(find))
        return steps.read(f"{name}.json", lambda record: record["size"])

    def _whole(self, whole: PretrainedArch) -> PretrainedArch | None:
        budget = Budget(stated_limits(self.config))
        sizes = [size for size in self.space.sizes(whole) if budget.admits(whole.at_size(size))]
        name = value_sha256(whole.text)[:8]
        size = self._largest(name, sizes, lambda size: self.timer.of_arch(whole.at_size(size)))
        return None if size is None else whole.at_size(size)

    def _rival(self, name: str, title: str, macs: int, make: Callable[[], Start], **options: Any) -> Rival:
        log.info("\nTraining a rival: %s", title)
        tuned = self.tuner.tuned(name, make, self.epochs, **options)
        return Rival(title, self.tuner.saved(name), macs, tuned)

    def _timm(self) -> Iterator[Rival]:
        """The whole first backbone, with a random head. All its weights learn, at one rate."""
        first = source_named((self.space.backbones or DEFAULT_BACKBONES)[0])
        if arch := self._whole(with_sources(self.space, [first], self.tuner.images.num_classes).wholes[0]):

            def make() -> Start:
                model: Any = self.tuner.cut(arch)
                with seeded(self.config.seed):
                    model.network.head.weight.data.copy_(
                        torch.nn.init.trunc_normal_(torch.empty(model.network.head.weight.shape), std=0.02)
                    )
                return Start(model, TIMM_RATE)

            yield self._rival("rival-timm", arch.title, arch.macs, make, is_plain=True)

    def _hand_picks(self) -> Iterator[Rival]:
        """Each whole backbone with the winner's recipe, and its teacher if it had one."""
        for number, whole in enumerate(self.space.wholes):
            if arch := self._whole(whole):
                log.info("\nTraining a rival: %s", arch.title)
                tuned = self.finals.tune(
                    name := f"rival-whole{number}", arch, self.epochs, self.finals.teacher
                )
                yield Rival(arch.title, self.tuner.saved(name), arch.macs, tuned)

    def _cnns(self) -> Iterator[Rival]:
        search, classes = self.config.search, self.tuner.images.classes
        pretrained = from_backbone(CNN, seed=0)

        def at(size: int) -> Classifier:
            model = adapt(pretrained, classes=classes, img_size=size, crop_pct=1, seed=self.config.seed)
            described = self.tuner.described(
                model.network, timm_name=model.spec.timm_name, preprocessing=model.spec.preprocessing
            )
            return replace(described, network=described.network.eval())

        network = at(32).network
        costs = {size: measured_costs(network, size) for size in range(32, self.tuner.train.largest + 1, 8)}
        sizes = [
            size
            for size, (params, macs) in costs.items()
            if params <= (search.max_params or params) and macs <= (search.max_flops or macs)
        ]
        if (size := self._largest("cnn", sizes, lambda size: self.timer.of_model(at(size)))) is None:
            return

        def make(rate: float) -> Start:
            model = at(size)
            cnn: Any = model.network.to(self.tuner.device)
            features = lambda images: cnn.forward_head(cnn.forward_features(images), pre_logits=True)  # noqa: E731
            self.tuner.fit_head(
                features, cnn.get_classifier(), model.spec.preprocessing, self.tuner.parts.head
            )
            return Start(model, rate)

        for rate in CNN_RATES:
            yield self._rival(
                f"rival-cnn-{rate:g}", f"resnet18 at {size} px", costs[size][1], partial(make, rate)
            )
