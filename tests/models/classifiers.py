"""Miniature classifiers of every family, with weights in which every tensor matters."""

from dataclasses import replace

import torch

from vitlab.models.backbones import describe
from vitlab.models.classifier import from_arch, from_spec
from vitlab.spaces.architecture import Geometry
from vitlab.spaces.autoformer.architecture import AutoFormerArch
from vitlab.spaces.pit.architecture import PitArch

GEOMETRY = Geometry(32, 8, 7)
CLASSES = tuple("abcdefg")
SUPERNET = AutoFormerArch(40, (2, 2), (3, 3), GEOMETRY)
SUBNET = AutoFormerArch(24, (1, 2), (2, 1.5), GEOMETRY)
PIT = PitArch(16, (1, 2, 1), (2, 4, 8), 2, GEOMETRY)
MODELS = {"autoformer": SUBNET, "pit": PIT, "vit": "test_vit", "cnn": "test_resnet"}


def shake(network):
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for name, tensor in network.state_dict().items():
            if tensor.is_floating_point() and "running_var" not in name:
                tensor.add_(0.1 * torch.randn(tensor.shape, generator=generator))
    return network.eval()


def trained(model, classes=CLASSES, **spec):
    """`model` is an architecture or a timm name."""
    if isinstance(model, str):
        classifier = from_spec(describe(model).spec.changed(classes=len(CLASSES), img_size=32))
    else:
        classifier = from_arch(model, seed=0)
    shake(classifier.network)
    return replace(classifier, spec=replace(classifier.spec, trained=True, classes=classes, **spec))


def pictures(size=32, count=3):
    return torch.randn(count, 3, size, size, generator=torch.Generator().manual_seed(1))


@torch.no_grad()
def logits(classifier):
    return classifier.network(pictures(classifier.spec.preprocessing.img_size))
