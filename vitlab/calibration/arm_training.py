"""What each arm trains: its model, objective, recipe and learning rates, and what its weights depend on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch

from vitlab.calibration.arms import BASELINE, Arm
from vitlab.calibration.masks import Masks, shuffled
from vitlab.calibration.module import FoldBack, MaskedDistillation, Objective, SelfDistillation
from vitlab.calibration.settings import Calibration
from vitlab.data.streams import stream
from vitlab.models.classifier import Classifier, adapt, head_prefixes
from vitlab.models.model_spec import Feedback
from vitlab.models.two_pass import Stream, TwoPass, through_feedback, with_feedback, without_feedback
from vitlab.training.recipe import Recipe
from vitlab.training.tuning import rate_share


def backbone_rate_share(model: Classifier) -> float:
    """Return the share of a rate that suits the size of the model's weights. Untrained ones take it all."""
    network = without_feedback(model).network
    return rate_share(getattr(network, "blocks", network)) if model.spec.trained else 1


@dataclass(frozen=True)
class ArmTraining:
    """The training of `arm`, in a calibration with these `settings`, recipe and seed."""

    arm: Arm
    settings: Calibration
    stage_recipe: Recipe  # of every stage after the baseline
    seed: int
    rate_share: float = 1  # multiplies the rates of the backbone and the head

    @property
    def recipe(self) -> Recipe:
        settings, changes = self.settings, self.stage_recipe.model_dump(include={"lr"})
        if self.arm == BASELINE:
            changes = settings.baseline.model_dump(include={"epochs", "lr"})
            if settings.baseline.warmup_epochs is not None:
                changes["warmup_epochs"] = settings.baseline.warmup_epochs
        elif self.arm.stage == "mixup":
            changes |= {"mixup": settings.mixup.alpha, "label_smoothing": settings.mixup.label_smoothing}
        return self.stage_recipe.model_copy(update=changes | {"lr": changes["lr"] * self._rate_factor})

    @property
    def _rate_factor(self) -> float:
        return self.rate_share * (self.settings.averaging.lr_scale if self.arm.stage == "averaging" else 1)

    @property
    def data_seed(self) -> int:
        """Return the seed of the batches.

        It depends only on the stage's position, so an arm and its control see the same batches.
        """
        return int(stream(self.seed, "stage", len(self.arm.stages)).integers(2**32))

    def model_and_objective(
        self, parent: Classifier, parent_masks: Callable[[], Masks], baseline: Callable[[], Classifier]
    ) -> tuple[Classifier, Objective | None]:
        """Return the model to train and its objective, which is None for plain cross-entropy."""
        settings, stage, model, drop_path = self.settings, self.arm.stage, parent, self.recipe.drop_path
        if model.drop_path != drop_path:
            model = through_feedback(model, partial(adapt, classes=None, seed=self.seed, drop_path=drop_path))
        if stage == "token":
            token = settings.token
            spec = Feedback(token.layers_within(Stream(model.network).depth), token.channels, token.modes)
            model = with_feedback(model, spec, seed=self.seed)
        if isinstance(model.network, TwoPass):
            model.network.detach = settings.token.detach
        model = replace(model, spec=replace(model.spec, trained=True, temperature=1.0))
        if stage == "fold_back":
            return without_feedback(model), FoldBack(model.network, **settings.fold_back.model_dump())
        if stage == "self_distillation":
            return model, SelfDistillation(baseline().network, **settings.self_distillation.model_dump())
        if not stage.startswith("dim"):
            return model, None
        masks = parent_masks()
        kept = {"dim_random": shuffled(masks.masks, self.seed), "dim_unmasked": torch.ones_like(masks.masks)}
        return model, MaskedDistillation(kept.get(stage, masks.masks), masks.layer, self._mask_weight)

    @property
    def _mask_weight(self) -> float:
        settings = self.settings
        own = {"dim_random": settings.random_masks.weight, "dim_unmasked": settings.no_mask.weight}
        return settings.dim.weight if (weight := own.get(self.arm.stage)) is None else weight

    def rates(self, model: Classifier) -> dict[str, float]:
        """Return the learning rates that replace the recipe's, by the start of a parameter's name."""
        rates = {"feedback.": self.settings.token.lr}
        if head_lr := self.settings.baseline.head_lr if self.arm == BASELINE else self.settings.head_lr:
            within = "backbone." if isinstance(model.network, TwoPass) else ""
            rates |= {
                within + prefix: head_lr * self._rate_factor
                for prefix in head_prefixes(without_feedback(model))
            }
        return rates

    def rate_keys(self, model: Classifier) -> str:
        """Return the config keys to lower if training diverges."""
        keys = "calibration.baseline.lr or .head_lr" if self.arm == BASELINE else "recipe.lr"
        return f"{keys} or calibration.token.lr" if isinstance(model.network, TwoPass) else keys

    def causes(self, starts_with_feedback: bool) -> list[Any]:
        """Return the settings that the arm's weights depend on."""
        settings, stage = self.settings, self.arm.stage
        own = getattr(settings, "dim" if stage.startswith("dim") else stage, None)
        return [
            self.arm.stages,
            self.recipe.model_dump(exclude={"name"}),
            own and own.model_dump(),
            stage.startswith("dim") and self._mask_weight,
            ("token" in self.arm.stages or starts_with_feedback) and settings.token.model_dump(),
            self.arm != BASELINE and settings.head_lr,
            settings.layer_decay,
            self.seed,
        ]
