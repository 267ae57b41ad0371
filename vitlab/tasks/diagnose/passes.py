"""The passes of one model over a diagnosis's images."""

from dataclasses import asdict
from typing import Any

import torch
from lightning import Trainer
from torch import Tensor
from torch.utils.data import DataLoader

from vitlab.calibration.class_relevance import ClassRelevance, class_relevance
from vitlab.calibration.diagnosis import ALONE, Findings, Plan, Rows
from vitlab.calibration.diagnostics import layer_pairs, similarity_maps
from vitlab.calibration.diagnostics_module import Measure, each_image
from vitlab.calibration.diagnostics_samples import of_each_class, some_classes
from vitlab.calibration.masks import kept_dimensions, masks_at
from vitlab.calibration.oracle import layer_sweep, share_sweep
from vitlab.calibration.relevance import relevance
from vitlab.config.schema import Config
from vitlab.data.evaluation import eval_loader
from vitlab.data.imageset import ImageSet
from vitlab.data.shapes import Shapes
from vitlab.models.two_pass import Stream, Trace
from vitlab.runtime.devices import Devices
from vitlab.runtime.job import Job
from vitlab.runtime.trainer import ProgressBar, make_trainer
from vitlab.training.evaluation import predicted


class Passes:
    def __init__(self, plan: Plan, role: str, config: Config, job: Job, devices: Devices) -> None:
        self.plan, self.role, self.job, self.devices = plan, role, job, devices
        self.model, self.config = plan.models[role], config
        self.stream, self.is_swept = Stream(self.model.network), role == plan.swept

    def findings(self) -> Findings:
        plan = self.plan
        classes = class_relevance(
            self.model.network,
            self._loader(plan.train),
            self._trainer("Relevance"),
            classes=self.model.spec.class_count,
            layers=plan.layers if self.is_swept else [plan.mask_layer],
            settings=self.plan.dim,
        )
        is_needed = self.is_swept or plan.stored is None or isinstance(plan.sample, Shapes)
        return Findings(
            classes, self._examples(), self._members(), self._sample(classes) if is_needed else {}
        )

    def _examples(self) -> Rows:
        def measure(images: Tensor, *_: Tensor) -> Rows:
            trace = self.stream.trace(images)
            return {"input": images, "prediction": predicted(self.stream.logits(trace)), **self._maps(trace)}

        sample = self.plan.sample
        return self._run(measure, sample.subset(range(len(sample))[: self.plan.settings.examples]))

    def _members(self) -> Rows:
        def measure(images: Tensor, labels: Tensor, _: Tensor) -> Rows:
            method = self.plan.dim.method
            found = relevance(self.model.network, images, labels, self.plan.layers, method)
            return {"label": labels, "relevance": found.dimensions}

        train, settings, seed = self.plan.train, self.plan.settings, self.plan.seed
        shown = some_classes(train.labels, settings.classes, seed)
        sample = of_each_class(train.labels, settings.class_images, seed)
        return self._run(measure, train.subset([index for index in sample if train.labels[index] in shown]))

    def _sample(self, classes: ClassRelevance) -> Rows:
        settings, sample = self.plan.settings, self.plan.sample
        by_layer = {layer: masks_at(classes, layer, self.plan.dim).masks for layer in classes.layers}
        shares = [kept_dimensions(classes.mean[:, -1], classes.images, keep=keep) for keep in settings.shares]
        by_share = torch.stack([*shares, by_layer[classes.layers[-1]]])

        def measure(images: Tensor, labels: Tensor, indices: Tensor) -> Rows:
            trace = self.stream.trace(images)
            rows = {"prediction": predicted(self.stream.logits(trace))}
            if self.is_swept:
                wanted = indices < (settings.layer_images or len(sample))
                rows["by_share"] = share_sweep(self.stream, trace, labels, by_share)
                rows["by_layer"] = layer_sweep(self.stream, trace, labels, by_layer, wanted)
            return rows | self._maps(trace) if isinstance(sample, Shapes) else rows

        return self._run(measure, sample, "Sweeping" if self.is_swept else "Evaluating")

    def _maps(self, trace: Trace) -> Rows:
        kinds = layer_pairs(self.plan.layers, self.stream.depth)
        size = self.model.spec.preprocessing.img_size
        return {
            kind: similarity_maps(self.stream.layout, trace, pairs, size) for kind, pairs in kinds.items()
        }

    def _run(self, measure: Measure, images: ImageSet, activity: str | None = None) -> Rows:
        return each_image(self.model.network, measure, self._loader(images), self._trainer(activity))

    def _loader(self, images: ImageSet) -> DataLoader[Any]:
        steps, batch_size = asdict(self.model.spec.preprocessing), self.config.evaluate.batch_size
        workers = min(self.devices.data_workers(self.config.trainer.workers), len(images) // batch_size)
        device = self.devices.of_process(self.job.rank)
        return eval_loader(images, **steps, batch_size=batch_size, workers=workers, device=device)

    def _trainer(self, activity: str | None) -> Trainer:
        role = "" if self.role == ALONE else f" ({self.role})"
        bars = [ProgressBar(activity + role, "batch")] if activity else []
        return make_trainer(self.job, self.devices, bars, inference_mode=False)
