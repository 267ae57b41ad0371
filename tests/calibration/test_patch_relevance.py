import pytest
import torch
from torch import nn

from tests.models.classifiers import MODELS, pictures, shake, trained
from vitlab.calibration.patch_relevance import cell_size, patch_relevance
from vitlab.calibration.relevance import relevance
from vitlab.models.model_spec import Feedback
from vitlab.models.two_pass import TwoPass

LABELS = torch.tensor([0, 3, 6])


def without_biases(network):
    """Leave nothing but the image to take relevance."""
    for name, tensor in network.state_dict().items():
        if name.endswith(("bias", "running_mean")) or "token" in name or "pos" in name:
            tensor.zero_()
    return network.double()


@pytest.mark.parametrize("name", ["vit", "pit", "cnn"])
def test_the_cells_share_out_the_labels_lead(name):
    network, images = without_biases(trained(MODELS[name]).network), pictures().double()
    logits = network(images).detach()
    found = patch_relevance(network, images, LABELS, 5)
    assert found.shape == (3, 7, 7)
    torch.testing.assert_close(found.sum((1, 2)), logits[range(3), LABELS] - logits.mean(1))
    assert all(parameter.grad is None for parameter in network.parameters())


@pytest.mark.parametrize("has_feedback", [False, True])
def test_it_is_the_relevance_of_the_patch_tokens(has_feedback):
    plain = trained("test_vit").network
    network = shake(TwoPass(plain, Feedback(layers=(2, 3)))).double() if has_feedback else plain
    without_biases(plain)
    images = pictures().double()
    each = [
        relevance(network, images, torch.full((3,), label), [0]).tokens[0][:, 1:].sum(2) for label in range(7)
    ]
    expected = torch.stack(each)[LABELS, range(3)] - sum(each) / 7
    torch.testing.assert_close(
        patch_relevance(network, images, LABELS, cell_size(network, images)).flatten(1), expected
    )


def test_one_logit_gives_its_classes_opposite_maps():
    network = nn.Sequential(nn.Flatten(), nn.Linear(8, 1, bias=False))
    network[1].weight.data = torch.arange(8.0)[None]
    found = patch_relevance(network, torch.ones(2, 1, 2, 4), torch.tensor([1, 0]), 2)
    assert found.tolist() == [[[5, 9]], [[-5, -9]]]
