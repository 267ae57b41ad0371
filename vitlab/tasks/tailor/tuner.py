"""Turns candidates into models: a ridge head, and then a fine-tune that is one saved step."""

from dataclasses import asdict, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from vitlab.data.batching import Batching
from vitlab.data.evaluation import eval_loader
from vitlab.data.module import TrainingData
from vitlab.data.squares import Resizer
from vitlab.models.checkpoints import CHECKPOINT_NAME, load_checkpoint
from vitlab.models.classifier import Classifier
from vitlab.models.model_spec import ModelSpec, Preprocessing
from vitlab.models.pretrained.networks import NETWORKS, source_of
from vitlab.proxies.pretrained.features import Cutter, precision_context
from vitlab.proxies.ridge import best_scale, fit_labels, fit_ridge
from vitlab.spaces.pretrained.architecture import PretrainedArch
from vitlab.storage.steps import Steps
from vitlab.tasks.inputs.model_history import trained_on
from vitlab.tasks.tailor.images import Images, probe_sample
from vitlab.tasks.train.fitting import Fitting
from vitlab.training.resuming import RESUME_NAME
from vitlab.training.tuning import FlipsAndShifts, Lessons, TuningModule, tuning_targets

HEAD_IMAGES = 2000  # the most that a ridge head is fitted to, and that trials draw from
WARM_UP = 0.1
VALIDATION_SMOOTHING = 0.05  # keeps one wrong label from deciding a comparison
_BATCH = 64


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
            self.val = splits.val and Resizer(splits.val, largest, folder / "val")
            self.labels = torch.tensor(splits.train.labels)
            numbered = replace(splits.train, keys=tuple(range(len(splits.train))))
            self._head_rows = list(probe_sample(numbered, HEAD_IMAGES, self.config.seed).keys)
            self._head_rows.sort()
            is_all = len(self._head_rows) == len(self.labels)
            self._few = self.train if is_all else self.train.part(self._head_rows, "few")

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
        batches = resized.batches(steps.mean, steps.std, _BATCH)
        with precision_context(self.fitting.precision, self.device):
            return torch.cat([function(batch.to(self.device)).float() for batch in batches])

    @torch.no_grad()
    def fit_head(self, features_of: Any, head: nn.Linear, steps: Preprocessing) -> Tensor:
        """Set `head` to the ridge solution, scaled so that its left-out predictions are the best logits."""
        features = self.outputs(features_of, steps, self._few)
        labels = self.labels[self._head_rows].to(self.device)
        ridge = fit_labels(features[None], labels, self.images.num_classes)
        scale, _ = best_scale(ridge.left_out[0], labels, self.config.recipe.label_smoothing)
        head.weight.copy_(scale * ridge.weight[0])
        head.bias.copy_(scale * ridge.bias[0])
        return features

    def start(
        self, arch: PretrainedArch, lessons: Lessons | None = None
    ) -> tuple[Classifier, nn.Linear | None]:
        """Return the model before fine-tuning and, for a teacher's `lessons`, the map to its features."""
        model = self.cut(arch)
        if self.cutter.own_head:
            return model, None
        network: Any = model.network
        features = self.fit_head(network.features, network.head, model.spec.preprocessing)
        if lessons is None:
            return model, None
        wanted = lessons.features[self._head_rows].to(self.device)
        ridge = fit_ridge(features[None], wanted, torch.ones_like(wanted[:, 0]))
        adapter = nn.Linear(arch.features, wanted.shape[1])
        adapter.load_state_dict({"weight": ridge.weight[0], "bias": ridge.bias[0]})
        return model, adapter

    def lessons_of(self, teacher: PretrainedArch) -> Lessons:
        model = self.cut(teacher)
        network: Any = model.network
        features = self.outputs(network.features, model.spec.preprocessing, self.train)
        rows, labels = self._head_rows, self.labels.to(self.device)
        ridge = fit_labels(features[None, rows], labels[rows], self.images.num_classes)
        predictions = features @ ridge.weight[0].T + ridge.bias[0]
        predictions[rows] = ridge.left_out[0]
        shares = (best_scale(predictions, labels)[0] * predictions).softmax(1)
        standardised = (features - features.mean(0)) / features.std(0).clamp_min(1e-6)
        return Lessons(shares.cpu(), standardised.cpu())

    def tuned(self, name: str, make: Any, epochs: int, *, keep_model: bool = True, **options: Any) -> Tuned:
        """Fine-tune the model and adapter that `make` gives, unless the step `name` is saved."""
        steps = self.steps.within(name)

        def run() -> dict[str, Any]:
            model, adapter = make()
            seconds = self._fit(model, adapter, steps, epochs, **options)
            return Tuned(*self.validated(model), seconds)._asdict()

        result = steps.once("tuned.json", run, lambda record: Tuned(*(record[key] for key in Tuned._fields)))
        for leftover in (RESUME_NAME,) if keep_model else (RESUME_NAME, CHECKPOINT_NAME):
            steps.discard(leftover)
        return result

    def saved(self, name: str) -> Classifier:
        return load_checkpoint(self.steps.within(name).path(CHECKPOINT_NAME))

    def validated(self, model: Classifier) -> tuple[float | None, float | None]:
        if self.images.splits is None or not self.val:
            return None, None
        logits = self.outputs(model.network.to(self.device).eval(), model.spec.preprocessing, self.val).cpu()
        return validation_figures(logits, torch.tensor(self.val.images.labels))

    def _fit(
        self,
        model: Classifier,
        adapter: nn.Linear | None,
        steps: Steps,
        epochs: int,
        lessons: Lessons | None = None,
        most_images: int | None = None,
        is_trial: bool = False,
        layer_decay: float | None = None,
        **changes: Any,
    ) -> float:
        fitting, settings, size = self.fitting, self.config.tailor, model.spec.preprocessing.img_size
        recipe = self.config.recipe.model_copy(
            update={"epochs": epochs, "warmup_epochs": WARM_UP * epochs, **changes}
        )
        images, rows = (self._few, self._head_rows) if is_trial else (self.train, range(len(self.labels)))
        count, shape = len(rows), model.spec.preprocessing
        most_steps = most_images and -(-most_images // recipe.batch_size)
        batching = Batching(count, recipe.batch_size, recipe.device_batch_size, fitting.processes, most_steps)
        targets = tuning_targets(self.labels, self.images.num_classes, recipe.label_smoothing, lessons)
        validation = None
        if self.val and recipe.keep == "best":
            validation = eval_loader(self.val.at(size), **asdict(shape), batch_size=_BATCH)
        augmentation: Any = FlipsAndShifts(shape.mean, shape.std, recipe.flip, targets)
        numbered = replace(images.at(size), labels=tuple(rows))
        data = TrainingData(
            numbered,
            augmentation,
            batching,
            validation=validation,
            seed=self.config.seed,
            workers=fitting.workers,
        )
        decay = layer_decay or settings.layer_decay
        module = TuningModule(model.network, recipe, batching.steps, decay, adapter, settings.distill_weight)
        module.log_prefix = f"{steps.folder.name}/"
        fitting.fit(model, module, data, steps)
        return sum(row.seconds for row in module.history)


def validation_figures(logits: Tensor, labels: Tensor) -> tuple[float, float]:
    """Return the top-1 in percent, and the loss."""
    return 100 * float((logits.argmax(1) == labels).float().mean()), best_scale(
        logits, labels, VALIDATION_SMOOTHING
    )[1]
