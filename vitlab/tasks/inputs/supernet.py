"""A trained supernet, its space, and the scorer that measures its subnets."""

import math
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from vitlab.benchmarks.space_files import bundled_spaces
from vitlab.config.schema import Config
from vitlab.data.evaluation import eval_loader
from vitlab.data.held_out import Evaluated
from vitlab.data.source import Split
from vitlab.errors import VitlabError
from vitlab.models.classifier import Classifier
from vitlab.proxies.inherited import InheritedScorer
from vitlab.proxies.kept_batches import KeptBatches
from vitlab.runtime.devices import choose_devices
from vitlab.runtime.job import Job
from vitlab.spaces.space import SharesWeights, Space
from vitlab.tasks.inputs.model import load_supernet
from vitlab.tasks.inputs.model_history import history_of
from vitlab.tasks.inputs.order_trial import try_class_order
from vitlab.tasks.inputs.space import configured_space
from vitlab.tasks.inputs.splits import evaluated_images

DECODED_BYTES = 2**30  # a split up to this size is decoded once; a larger one for each chunk of subnets


class TrainedSupernet:
    def __init__(self, config: Config, job: Job) -> None:
        self.config, self.job = config, job
        path = config.supernet_weights
        if not path:
            raise VitlabError("checkpoint is missing; inherited accuracy needs a trained supernet's file")
        self.network, self.spec = load_supernet(path, config, job)
        if not self.spec.is_supernet:
            job.note(f"Warning: {path} was not trained as a supernet, so expect its slices to do badly.")

    def space(self) -> Space:
        """Return the configured space, at the supernet's geometry.

        Under `supernet=auto` it is the supernet's own.
        """
        whole, stated = self.network.arch, self.config.supernet.name != "auto"
        for space in (
            [configured_space(self.config.supernet, self.job)] if stated else bundled_spaces().values()
        ):
            if isinstance(space, SharesWeights):
                fitted = space.with_geometry(whole.geometry)
                if stated or fitted.supernet == whole:
                    return fitted
        raise VitlabError(f"supernet: name the space that {whole.text} was trained for")

    def images(self, split: Split | None = None) -> Evaluated:
        """Return the held-out images of `split`, or of `evaluate.split`, with the supernet's labels."""
        history = history_of(self.config, self.spec)
        evaluated, matched = evaluated_images(self.config, self.job, self.spec, history, split)
        try_class_order(Classifier(self.network, self.spec), matched)
        return evaluated

    def scorer(self, evaluated: Evaluated, progress: Path | None = None) -> InheritedScorer:
        split, images, _ = evaluated
        source, settings, trainer = self.config.dataset, self.config.evaluate, self.config.trainer
        devices = choose_devices(trainer.accelerator, trainer.devices)
        batches: Iterable[Any] = eval_loader(
            images,
            **asdict(self.spec.preprocessing),
            batch_size=settings.batch_size,
            workers=devices.data_workers(trainer.workers),
            device=devices.of_process(self.job.rank),
        )
        if len(images) * 4 * math.prod(self.spec.preprocessing.input_shape) <= DECODED_BYTES:
            batches = KeptBatches(batches)
        name = Path(source.root).name if source.root else source.name
        return InheritedScorer(
            self.network, batches, f"{images.in_words(split)} of {name}{source.corruption_in_words}", progress
        )
