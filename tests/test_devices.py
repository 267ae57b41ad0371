"""PyTorch's meta device stands in for a GPU: a step may make no tensor elsewhere, and can read none back."""

import pytest
import torch

from tests.calibration.networks import CLASSES, KINDS, backbone, batch, two_pass
from tests.device_log import DeviceLog
from tests.training.small_runs import recipe
from tests.training.test_distillation import distilling, teacher
from tests.training.test_supernet import SPACE
from vitlab.calibration.module import CalibratorModule, FoldBack, MaskedDistillation
from vitlab.calibration.relevance import relevance
from vitlab.models.autoformer.modules import AutoFormer
from vitlab.models.classifier import from_arch
from vitlab.models.two_pass import Stream
from vitlab.spaces.architecture import Geometry
from vitlab.spaces.pit.architecture import PitArch
from vitlab.training.classifier import ClassifierModule
from vitlab.training.distillation import DistillationModule
from vitlab.training.supernet import SupernetModule

PIT = PitArch(8, (1, 2, 1), (1, 2, 4), 2, Geometry(32, 8, CLASSES))


def assert_stays_on_the_device(work, size=32):
    images, labels = (tensor.to("meta") for tensor in batch(2, torch.float32))
    images = images[..., :size, :size]
    work(images, labels)  # lookup tables are made once
    with DeviceLog() as log:
        work(images, labels)
    assert log.operations.pop("meta")
    assert log.operations == {}


def assert_trains_on_the_device(module, size=32):
    module.to("meta").train()
    assert_stays_on_the_device(lambda images, labels: module.loss(images, labels).backward(), size)


@pytest.mark.parametrize("arch", [backbone("autoformer").spec.arch, PIT], ids=lambda arch: arch.family)
def test_training_and_distillation(arch):
    assert_trains_on_the_device(ClassifierModule(from_arch(arch, seed=0, drop_path=0.1).network, recipe(), 1))
    assert_trains_on_the_device(DistillationModule(from_arch(arch, seed=0), teacher(), distilling(), 1))


def test_a_supernet():
    module = SupernetModule(AutoFormer(SPACE.supernet), recipe(), 1, SPACE)
    assert_trains_on_the_device(module, SPACE.geometry.img_size)


@pytest.mark.parametrize("kind", KINDS)
def test_every_stage_of_calibration(kind):
    network = two_pass(kind).float()
    masks = torch.ones(CLASSES, Stream(network).layout.dimensions, dtype=torch.bool)
    assert_trains_on_the_device(CalibratorModule(backbone(kind).network, recipe(), 1, FoldBack(network)))
    assert_trains_on_the_device(CalibratorModule(network, recipe(), 1, MaskedDistillation(masks, 2)))
    assert_trains_on_the_device(CalibratorModule(network, recipe(), 1))
    network.eval()
    assert_stays_on_the_device(lambda images, labels: relevance(network, images, labels, [1, 3]))
