from dataclasses import replace
from functools import partial

import pytest
import torch
import torch.nn.functional as F

from tests.training.small_runs import ARCH, dark_and_bright, fit, flat, recipe
from vitlab.errors import VitlabError
from vitlab.models.classifier import from_arch, from_spec
from vitlab.models.model_spec import ModelSpec, Preprocessing
from vitlab.spaces.architecture import Geometry
from vitlab.spaces.pit.architecture import PitArch
from vitlab.training.distillation import DistillationModule, Teacher


def teacher(trained=True):
    steps = Preprocessing(32, mean=(0.5,) * 3, std=(0.5,) * 3)
    return from_spec(ModelSpec(timm_name="test_resnet", num_classes=2, preprocessing=steps, trained=trained))


def distilling(blocks=(0, -1), stages=(2, -1), **settings):
    return recipe(distillation={"blocks": blocks, "stages": stages}, **settings)


def test_the_loss_against_a_plain_formula():
    student, cnn = from_arch(ARCH, seed=0), teacher()
    module = DistillationModule(student, cnn, distilling(), 1)
    pixels, targets = torch.rand(3, 3, 16, 16), torch.eye(2)[[0, 1, 1]]
    own, vit = student.spec.preprocessing, student.network
    images = (pixels - torch.tensor(own.mean)[:, None, None]) / torch.tensor(own.std)[:, None, None]

    grow = partial(F.interpolate, mode="bilinear")
    maps = cnn.network.forward_intermediates(grow(2 * pixels - 1, 32), intermediates_only=True)
    x, given = vit.layout().embed(images), []
    for layer, adapter in enumerate(module.adapters, 1):
        x = vit.layout().block(layer, x)
        given.append(adapter(x[:, 1:].reshape(3, 2, 2, 16).permute(0, 3, 1, 2)))
    assert (maps[2].shape[-1], maps[4].shape[-1]) == (4, 1)  # one grid larger than the student's, one smaller
    errors = (grow(given[0], 4) - maps[2]).square().mean() + (given[1] - maps[4]).square().mean()
    expected = F.cross_entropy(vit(images), targets) + 2.5 * errors
    torch.testing.assert_close(module.loss(images, targets), expected)
    assert not any(block._forward_hooks for block in vit.blocks)


def test_the_adapters_learn_and_the_teacher_stays_frozen():
    cnn, plan, images = teacher(), distilling(), dark_and_bright(8)
    before = flat(cnn.network)
    make = partial(DistillationModule, from_arch(ARCH, seed=0), cnn, plan)
    module = fit(plan, images, make, val=images)
    assert torch.equal(flat(cnn.network), before)  # its batch statistics too
    assert torch.equal(flat(make(1).adapters), flat(make(1).adapters))
    assert (flat(module.adapters) != flat(make(1).adapters)).any()


def test_a_pit_student_pairs_blocks_of_different_widths():
    student = from_arch(PitArch(8, (1, 2, 1), (1, 2, 4), 2, Geometry(32, 8, 2)), seed=0)
    module = DistillationModule(student, teacher(), distilling((0, 2, 3), (1, 2, 3)), 1)
    module.loss(torch.randn(2, 3, 32, 32), torch.eye(2)).backward()
    assert [adapter.weight.grad.shape[1] for adapter in module.adapters] == [8, 16, 32]


def test_refusals():
    student = from_arch(ARCH, seed=0)
    not_a_cnn = replace(student, spec=replace(student.spec, trained=True))
    for cnn, plan, message in [
        (teacher(trained=False), distilling(), "test_resnet is untrained"),
        (not_a_cnn, distilling(), "gives no feature maps.*a timm CNN"),
        (teacher(), distilling(blocks=(0, 6)), "blocks holds 6.*has 2 blocks; valid choices: 0 to 1"),
        (teacher(), distilling(stages=(0, -6)), "stages holds -6.*has 5 stages"),
    ]:
        with pytest.raises(VitlabError, match=message):
            DistillationModule(from_arch(ARCH, seed=0), cnn, plan, 1)


def test_the_logit_loss_with_a_teacher_of_another_size_normalisation_and_class_order():
    student = from_arch(ARCH, seed=0)
    steps = Preprocessing(32, mean=(0.5,) * 3, std=(0.5,) * 3)
    spec = ModelSpec(
        timm_name="test_vit", timm_kwargs={"img_size": 32}, num_classes=3, preprocessing=steps, trained=True
    )
    vit, settings = from_spec(spec), {"blocks": [], "stages": [], "logit_weight": 0.3, "temperature": 4}
    plan = recipe(distillation=settings | {"teacher_size": None})
    module = DistillationModule(student, vit, plan, 1, columns=[2, 0])
    torch.nn.init.normal_(vit.network.head.weight)
    pixels, labels, own = torch.rand(3, 3, 16, 16), torch.tensor([0, 1, 1]), student.spec.preprocessing
    images = (pixels - torch.tensor(own.mean)[:, None, None]) / torch.tensor(own.std)[:, None, None]

    logits = student.network(images)
    p = (vit.network(F.interpolate(2 * pixels - 1, 32, mode="bilinear"))[:, [2, 0]] / 4).softmax(1)
    divergence = (p * (p / (logits / 4).softmax(1)).log()).sum(1).mean()
    expected = 0.7 * F.cross_entropy(logits, labels) + 0.3 * 16 * divergence
    torch.testing.assert_close(module.loss(images, labels), expected)
    with pytest.raises(VitlabError, match=r"gives no logits at .*teacher_size=40"):
        DistillationModule(student, vit, recipe(distillation=settings | {"teacher_size": 40}), 1)


def test_a_grey_teacher_with_one_logit_sees_the_luma_of_the_students_images():
    grey = from_spec(teacher().spec.changed(classes=1, channels=1, img_size=(64, 32)))
    pixels, student = torch.rand(2, 3, 64, 32), Preprocessing((64, 32))
    mean, std = (torch.tensor(values)[:, None, None] for values in (student.mean, student.std))
    found = Teacher(grey, student, None).logits((pixels - mean) / std)
    luma = torch.einsum("bchw,c->bhw", pixels, torch.tensor([0.299, 0.587, 0.114]))[:, None]
    torch.testing.assert_close(
        found.softmax(1)[:, 1:], grey.network(2 * luma - 1).sigmoid(), atol=1e-3, rtol=0
    )
