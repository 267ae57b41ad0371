from copy import deepcopy

import pytest
import torch
import torch.nn.functional as F
from lightning import Callback
from torch.utils.data import DataLoader, TensorDataset

from tests.calibration.networks import (
    CLASSES,
    DEPTH,
    PAPER,
    backbone,
    batch,
    quiet_trainer,
    stirred,
    two_pass,
)
from vitlab.calibration.masks import class_masks
from vitlab.calibration.module import CalibratorModule, FoldBack, MaskedDistillation, SelfDistillation
from vitlab.errors import VitlabError
from vitlab.models.model_spec import Feedback
from vitlab.models.two_pass import TwoPass
from vitlab.training.recipe import Recipe

RECIPE, RATES = Recipe(epochs=2, warmup_epochs=0, lr=1e-6, min_lr=0), {"feedback.": 2e-5}


class Gradients(Callback):
    def on_before_optimizer_step(self, trainer, module, optimizer):
        parameters = module.network.named_parameters()
        self.idle = [
            name for name, p in parameters if p.requires_grad and (p.grad is None or not p.grad.any())
        ]


def two_steps(module, images):
    """The parameters without a gradient in the second, after a check that the loss fell."""
    watcher = Gradients()
    quiet_trainer(max_epochs=2, callbacks=[watcher]).fit(module, DataLoader(images, len(images)))
    assert module.history[1].loss < module.history[0].loss
    return watcher.idle


@pytest.mark.parametrize("kind", [*PAPER, "deit_tiny_distilled", "dinov2", "autoformer"])
def test_both_stages_train(kind):
    network, images = (
        TwoPass(backbone(kind).network, Feedback((2, 3))),
        TensorDataset(*batch(4, torch.float32)),
    )
    assert two_steps(CalibratorModule(network, RECIPE, 1, rates=RATES), images) == []
    masks = class_masks(network, images, quiet_trainer(inference_mode=False), classes=CLASSES)
    before = deepcopy(network.state_dict())
    module = CalibratorModule(network, RECIPE, 1, MaskedDistillation(masks.masks, masks.layer), RATES)
    assert two_steps(module, images) == []
    torch.testing.assert_close(module.teacher.state_dict(), before, rtol=0, atol=0)
    assert not module.train().teacher.training


@pytest.mark.parametrize(("modes", "layers"), [("attention", (2,)), ("values", (2,)), ("values", (1, 2))])
def test_one_feedback_mode_leaves_no_parameter_idle(modes, layers):
    network = TwoPass(backbone("plain").network, Feedback(layers, 8, modes))
    module = CalibratorModule(network, RECIPE, 1, rates={"feedback.": 1e-3})
    images = TensorDataset(*batch(4, torch.float32))
    # Layer scores matter only once the MLP has left zero, so V follows a step later, and U another.
    late = [f"feedback.layers.{i}.u.weight" for i in range(2)] if len(layers) > 1 else []
    assert two_steps(module, images) == late
    assert two_steps(CalibratorModule(network, RECIPE, 1, rates={"feedback.": 1e-3}), images) == []


@pytest.mark.parametrize("layer", [1, DEPTH])
def test_the_dimension_loss_is_the_formula(layer):
    vit, (images, labels) = stirred(backbone("plain").network).double(), batch()
    masks, teacher = torch.rand(CLASSES, 16, generator=torch.Generator().manual_seed(0)) < 0.4, deepcopy(vit)
    module = CalibratorModule(vit, RECIPE, 1, MaskedDistillation(masks, layer, 0.7))
    stirred(vit, 0.05)

    def class_token(network):
        x = network.blocks[:layer](network._pos_embed(network.patch_embed(images)))
        return (network.norm(x) if layer == DEPTH else x)[:, 0]

    error = (class_token(vit) - class_token(teacher) * masks[labels]).square().mean()
    expected = F.cross_entropy(vit(images), labels) + 0.7 * error
    torch.testing.assert_close(module.loss(images, labels), expected)
    torch.testing.assert_close(module.loss(images, F.one_hot(labels, CLASSES).double()), expected)


def test_fold_back_follows_the_teacher_and_no_labels():
    teacher, (images, labels) = two_pass("plain"), batch()
    student = deepcopy(teacher.backbone)
    module = CalibratorModule(student, RECIPE, 1, FoldBack(teacher, temperature=3, weight=0))
    p, q = ((network(images) / 3).softmax(1) for network in (teacher, student))
    torch.testing.assert_close(module.loss(images, labels.flip(0)), 9 * (p * (p / q).log()).sum(1).mean())
    with_vector = CalibratorModule(student, RECIPE, 1, FoldBack(teacher, temperature=3))
    assert with_vector.loss(images, labels) > module.loss(images, labels)


def test_self_distillation_adds_the_teachers_softened_answers_to_the_labels():
    teacher, (images, labels) = stirred(backbone("plain").network).double(), batch()
    student = stirred(deepcopy(teacher), 0.05)
    module = CalibratorModule(student, RECIPE, 1, SelfDistillation(teacher, temperature=3, weight=0.7))
    p, q = ((network(images) / 3).softmax(1) for network in (teacher, student))
    expected = F.cross_entropy(student(images), labels) + 0.7 * 9 * (p * (p / q).log()).sum(1).mean()
    torch.testing.assert_close(module.loss(images, labels), expected)


def test_averaging_ends_with_the_mean_of_every_steps_weights():
    network, seen = backbone("plain").network, []

    class Weights(Callback):
        def on_train_batch_end(self, *_):
            seen.append(network.head.weight.detach().clone())

    module = CalibratorModule(network, RECIPE.model_copy(update={"lr": 1e-2}), 3, averages=True)
    loader = DataLoader(TensorDataset(*batch(6, torch.float32)), 2)
    quiet_trainer(max_epochs=2, callbacks=[Weights()]).fit(module, loader)
    assert len(seen) == 6
    torch.testing.assert_close(network.head.weight, torch.stack(seen).mean(0))


def test_an_average_continues_from_a_checkpoint_and_validation_leaves_training_alone(tmp_path):
    loader = DataLoader(TensorDataset(*batch(6, torch.float32)), 2)

    def fit(epochs, *loaders, **options):
        recipe = RECIPE.model_copy(update={"lr": 1e-2, "epochs": 2})
        module = CalibratorModule(backbone("plain").network, recipe, 3, averages=True)

        class Save(Callback):
            def on_train_epoch_end(self, trainer, _):
                trainer.save_checkpoint(tmp_path / "saved.ckpt")

        quiet_trainer(max_epochs=epochs, callbacks=[Save()]).fit(module, loader, *loaders, **options)
        return module.network.state_dict()

    whole = fit(2)
    torch.testing.assert_close(fit(2, loader), whole)
    fit(1)
    torch.testing.assert_close(fit(2, ckpt_path=tmp_path / "saved.ckpt"), whole)


def test_an_autoformers_rates_decay_too():
    network = backbone("autoformer").network
    groups = CalibratorModule(network, RECIPE, 1, layer_decay=0.5).parameter_groups()
    scales = {p: group["lr_scale"] for group in groups for p in group["params"]}
    layers = [network.cls_token, *(block.fc1.weight for block in network.blocks), network.head.weight]
    assert [scales[weight] for weight in reversed(layers)] == [0.5**n for n in range(len(layers))]


def test_rates_decay_from_the_head_down_and_feedback_keeps_its_own():
    network = two_pass("plain")
    groups = CalibratorModule(network, RECIPE, 1, rates=RATES, layer_decay=0.5).parameter_groups()
    scales = {id(p): group["lr_scale"] for group in groups for p in group["params"]}
    by_name = {name: scales[id(parameter)] for name, parameter in network.named_parameters()}
    assert [by_name[f"backbone.blocks.{i}.mlp.fc1.weight"] for i in range(DEPTH)] == [0.125, 0.25, 0.5]
    assert (
        by_name["backbone.head.weight"] == by_name["feedback.layers.0.v.weight"] == groups[0]["lr_scale"] == 1
    )


def test_new_parameters_have_their_own_rate_and_tokens_no_decay():
    network = two_pass("distilled")
    groups = CalibratorModule(network, RECIPE, 1, rates=RATES).parameter_groups()
    settings = {id(p): (group["lr"], group["weight_decay"]) for group in groups for p in group["params"]}
    by_name = {name: settings[id(parameter)] for name, parameter in network.named_parameters()}
    assert by_name["feedback.layers.0.v.weight"] == (2e-5, 0.05)
    assert by_name["backbone.head.weight"] == (1e-6, 0.05)
    assert by_name["backbone.dist_token"] == by_name["backbone.norm.weight"] == (1e-6, 0)


def test_the_distilled_layer_may_count_from_the_end_and_must_exist():
    network, (images, labels) = backbone(PAPER[0]).network, batch(4, torch.float32)
    masks = torch.arange(CLASSES * network.embed_dim).view(CLASSES, -1) % 3 == 0
    losses = [
        CalibratorModule(network, RECIPE, 1, MaskedDistillation(masks, layer)).loss(images, labels)
        for layer in (DEPTH - 1, -2, DEPTH)
    ]
    assert losses[0] == losses[1] != losses[2]
    with pytest.raises(VitlabError, match=f"layer {DEPTH + 1} is out of range"):
        CalibratorModule(network, RECIPE, 1, MaskedDistillation(masks, DEPTH + 1))


def test_feedback_is_made_on_the_device_of_the_backbone():
    network = TwoPass(backbone(PAPER[0]).network.to("meta"), Feedback((2, 3)))
    assert {parameter.device.type for parameter in network.parameters()} == {"meta"}
