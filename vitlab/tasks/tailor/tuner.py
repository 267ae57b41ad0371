"""Turns candidates into models: a ridge head, and then a fine-tune that is one saved step."""

from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from vitlab.calibration.ridge_head import HEAD_SHARE
from vitlab.data.batching import Batching
from vitlab.data.evaluation import eval_loader
from vitlab.data.module import TrainingData
from vitlab.data.squares import Resizer
from vitlab.models.checkpoints import CHECKPOINT_NAME, load_checkpoint
from vitlab.models.classifier import Classifier
from vitlab.models.device_memory import BatchLimit
from vitlab.models.model_spec import ModelSpec, Preprocessing
from vitlab.models.pretrained.networks import NETWORKS, source_of
from vitlab.proxies.pretrained.features import Cutter, precision_context
from vitlab.proxies.ridge import best_scale, fit_labels, fit_ridge
from vitlab.runtime.allocator import hand_back_freed_memory
from vitlab.spaces.pretrained.architecture import PretrainedArch
from vitlab.storage.steps import Steps
from vitlab.tasks.inputs.model_history import trained_on
from vitlab.tasks.tailor.images import Images
from vitlab.tasks.tailor.parts import Part, parts_of
from vitlab.tasks.train.fitting import Fitting
from vitlab.training.resuming import RESUME_NAME
from vitlab.training.temperature import fit_temperature
from vitlab.training.tuning import FlipsAndShifts, TuningModule, rate_share, tuning_targets

TAUGHT_RATE = 2  # a teacher's features keep a network from overfitting, so it bears this multiple of the rate
WARM_UP = 0.1
VALIDATION_SMOOTHING = 0.05  # keeps one wrong label from deciding a comparison
_BATCH = 64


class Start(NamedTuple):
    """A model before its fine-tune."""

    model: Classifier
    rate: float  # of its head
    adapter: nn.Linear | None = None  # maps its features to the teacher's
    taught: Tensor | None = None  # the teacher's features of each training image


class Tuned(NamedTuple):
    """On validation images. The loss is at the best temperature, so that a confident model has no edge."""

    top1: float | None
    loss: float | None
    seconds: float


class Tuner:
    def __init__(
        self, images: Images, cutter: Cutter, fitting: Fitting, steps: Steps, device: torch.device
    ) -> None:
        self.images, self.cutter, self.fitting, self.steps, self.device = (
            images,
            cutter,
            fitting,
            steps,
            device,
        )
        self.config = fitting.config
        folder, largest = cutter.sample.folder.parent, cutter.sample.largest
        if splits := images.splits:
            self.train = Resizer(splits.train, largest, folder / "train")
            self.val = Resizer(splits.val, largest, folder / "val") if splits.val else None
            self.labels = torch.tensor(splits.train.labels)
            self.parts = parts_of(self.train, self.val, self.config.seed)

    def described(self, network: nn.Module, **description: Any) -> Classifier:
        images = self.images
        spec = ModelSpec(num_classes=images.num_classes, classes=images.classes, trained=True, **description)
        if images.splits is None:
            return Classifier(
                network,
                replace(
                    spec, trained_on=images.history.digests.tobytes(), bit_depth=images.history.bit_depth
                ),
            )
        return Classifier(network, trained_on(spec, images.splits, images.history))

    def cut(self, arch: PretrainedArch) -> Classifier:
        """Return the sub-network with its backbone's own head, or else with one of zeros."""
        steps = source_of(arch).preprocessing(arch.geometry.img_size, own_head=self.cutter.own_head)
        network = self.cutter(arch, self.device)
        NETWORKS.add_drop_path(network, self.config.recipe.drop_path)
        return self.described(network, arch=arch, preprocessing=steps, licence=source_of(arch).spec.licence)

    @torch.no_grad()
    def outputs(self, function: Any, steps: Preprocessing, images: Resizer) -> Tensor:
        resized = images.at(steps.img_size)
        batches, limit = resized.batches(steps.mean, steps.std, _BATCH, self.device), BatchLimit()
        with precision_context(self.fitting.precision, self.device):
            return torch.cat([limit.outputs(function, batch).float() for batch in batches])

    @torch.no_grad()
    def fit_head(
        self, features_of: Any, head: nn.Linear, steps: Preprocessing, part: Part, share: float = HEAD_SHARE
    ) -> Tensor:
        """Set `head` to the ridge solution on `part`, and return that part's features.

        With a `share` of 1, the left-out predictions are scaled to be the best logits.
        """
        features, labels = (
            self.outputs(features_of, steps, part.images),
            self.labels[part.rows].to(self.device),
        )
        ridge = fit_labels(features[None], labels, self.images.num_classes)
        scale = share * best_scale(ridge.left_out[0], labels, self.config.recipe.label_smoothing)[0]
        head.weight.copy_(scale * ridge.weight[0])
        head.bias.copy_(scale * ridge.bias[0])
        return features

    def untuned(self, arch: PretrainedArch) -> Classifier:
        """Return the sub-network with its backbone's own head, or else with a ridge head."""
        model = self.cut(arch)
        network: Any = model.network
        if not self.cutter.own_head:
            self.fit_head(network.features, network.head, model.spec.preprocessing, self.parts.head, share=1)
        return model

    def start(self, arch: PretrainedArch, taught: Tensor | None = None, *, is_trial: bool = False) -> Start:
        model, part = self.cut(arch), self.parts.trial if is_trial else self.parts.head
        network: Any = model.network
        features = self.fit_head(network.features, network.head, model.spec.preprocessing, part)
        rate = self.config.recipe.lr * rate_share(network.blocks)
        if taught is None:
            return Start(model, rate)
        wanted = taught[part.rows].to(self.device)
        ridge = fit_ridge(features[None], wanted, torch.ones_like(wanted[:, 0]))
        adapter = nn.Linear(arch.features, wanted.shape[1])
        adapter.load_state_dict({"weight": ridge.weight[0], "bias": ridge.bias[0]})
        return Start(model, TAUGHT_RATE * rate, adapter, taught)

    def features_of(self, teacher: PretrainedArch) -> Tensor:
        """Return the teacher's standardised features [training images, features], before augmentation."""
        model = self.cut(teacher)
        network: Any = model.network
        features = self.outputs(network.features, model.spec.preprocessing, self.train).cpu()
        return (features - features.mean(0)) / features.std(0).clamp_min(1e-6)

    def tuned(
        self, name: str, make: Callable[[], Start], epochs: int, *, is_trial: bool = False, **options: Any
    ) -> Tuned:
        """Fine-tune what `make` gives, unless the step `name` is saved. A trial's model is not kept."""
        steps = self.steps.within(name)

        def run() -> dict[str, Any]:
            hand_back_freed_memory()
            start = make()
            seconds = self._fit(start, steps, epochs, is_trial, **options)
            return Tuned(*self.validated(start.model, is_trial=is_trial), seconds)._asdict()

        result = steps.once("tuned.json", run, lambda record: Tuned(*(record[key] for key in Tuned._fields)))
        for leftover in (RESUME_NAME, CHECKPOINT_NAME) if is_trial else (RESUME_NAME,):
            steps.discard(leftover)
        return result

    def saved(self, name: str) -> Classifier:
        return load_checkpoint(self.steps.within(name).path(CHECKPOINT_NAME))

    def validated(self, model: Classifier, *, is_trial: bool = False) -> tuple[float | None, float | None]:
        if self.images.splits is None or not self.val:
            return None, None
        return validation_figures(*self._logits(model, self.parts.judges if is_trial else [self.val]))

    def with_temperature(self, model: Classifier) -> Classifier:
        if self.images.splits is None or not self.val:
            return model
        temperature = fit_temperature(*self._logits(model, [self.val]))
        return replace(model, spec=replace(model.spec, temperature=temperature))

    def _logits(self, model: Classifier, sets: list[Resizer]) -> tuple[Tensor, Tensor]:
        """Return the logits of all the images of `sets`, and their labels."""
        network, steps = model.network.to(self.device).eval(), model.spec.preprocessing
        logits = torch.cat([self.outputs(network, steps, images).cpu() for images in sets])
        return logits, torch.tensor([label for images in sets for label in images.images.labels])

    def _fit(
        self,
        start: Start,
        steps: Steps,
        epochs: int,
        is_trial: bool,
        most_images: int | None = None,
        is_plain: bool = False,
    ) -> float:
        """Return the seconds of training. With `is_plain`, every weight learns at the same rate."""
        fitting, settings, shape = self.fitting, self.config.tailor, start.model.spec.preprocessing
        changes: dict[str, Any] = {"epochs": epochs, "warmup_epochs": WARM_UP * epochs, "lr": start.rate}
        changes |= {"tune": "all"} if is_plain else {}
        recipe = self.config.recipe.model_copy(update=changes | ({"keep": "last"} if is_trial else {}))
        images, rows = self.parts.trial if is_trial else (self.train, range(len(self.labels)))
        most_steps = most_images and -(-most_images // recipe.batch_size)
        batching = Batching(
            len(rows), recipe.batch_size, recipe.device_batch_size, fitting.processes, most_steps
        )
        decay = 1 if is_plain else settings.layer_decay
        module = TuningModule(
            start.model.network, recipe, batching.steps, decay, start.adapter, settings.distill_weight
        )
        module.log_prefix = f"{steps.folder.name}/"
        validation = None
        if self.val and recipe.keep == "best":
            validation = eval_loader(
                self.val.at(shape.img_size), **asdict(shape), batch_size=_BATCH, device=self.device
            )
            module.prefer_later_epochs(len(self.val.images))
        targets = tuning_targets(self.labels, self.images.num_classes, recipe.label_smoothing, start.taught)
        augmentation: Any = FlipsAndShifts(shape.mean, shape.std, recipe.flip, targets)
        data = TrainingData(
            replace(images.at(shape.img_size), labels=tuple(rows)),
            augmentation,
            batching,
            validation=validation,
            seed=self.config.seed,
            workers=fitting.workers,
        )
        fitting.fit(start.model, module, data, steps)
        return sum(row.seconds for row in module.history)


def validation_figures(logits: Tensor, labels: Tensor) -> tuple[float, float]:
    """Return the top-1 in percent, and the loss."""
    return 100 * float((logits.argmax(1) == labels).float().mean()), best_scale(
        logits, labels, VALIDATION_SMOOTHING
    )[1]
