import pytest
import torch
from torch import nn

from tests.proxies import reference
from tests.proxies.miniatures import AUTOFORMERS, SUPERNET, autoformer, images, trained
from vitlab.errors import VitlabError
from vitlab.models.autoformer.modules import AutoFormer
from vitlab.models.classifier import from_arch
from vitlab.spaces.architecture import Geometry

some_slices = pytest.mark.parametrize("arch", [SUPERNET, *AUTOFORMERS[:3]], ids=lambda arch: arch.text)


def assert_matches_reference(network, arch, inputs):
    for logits, image in zip(network(inputs, arch).tolist(), inputs, strict=True):
        expected, _ = reference.autoformer(network.state_dict(), arch, image)
        assert logits == pytest.approx(expected.tolist(), abs=1e-5)


@some_slices
def test_a_slice_follows_the_official_rule(arch):
    assert_matches_reference(trained(), arch, images(3))


@pytest.mark.parametrize(("size", "patch"), [(2, 2), (6, 2), (23, 4), (30, 2), (32, 2), (38, 2)])
def test_any_grid_even_where_distances_clip(size, patch):
    arch = autoformer(16, (1,), (2,), Geometry(size, patch, 5))
    assert_matches_reference(trained(arch), arch, images(geometry=arch.geometry))


@some_slices
def test_an_extracted_subnet_equals_the_sliced_supernet(arch):
    supernet, inputs = trained(), images(2)
    subnet = supernet.extract(arch)
    assert subnet.arch == arch
    assert not subnet.training
    torch.testing.assert_close(subnet(inputs), supernet(inputs, arch))


def test_an_extracted_subnet_owns_its_weights():
    supernet = trained()
    for parameter in supernet.extract(SUPERNET).parameters():
        parameter.detach().zero_()
    torch.testing.assert_close(supernet.state_dict(), trained().state_dict(), rtol=0, atol=0)


def test_running_a_slice_leaves_no_active_subnet_behind():
    supernet = trained()
    before = supernet(images())
    supernet(images(), AUTOFORMERS[1])
    assert torch.equal(supernet(images()), before)


def test_gradients_reach_the_slice_and_nothing_else():
    supernet, arch = trained(), AUTOFORMERS[1]
    subnet = supernet.extract(arch)
    (supernet(images(2), arch).square().sum() + subnet(images(2)).square().sum()).backward()
    own = dict(subnet.named_parameters())
    for name, parameter in supernet.named_parameters():
        expected = torch.zeros_like(parameter)
        if name in own:
            assert own[name].grad.any(), name
            expected[tuple(map(slice, own[name].shape))] = own[name].grad
        torch.testing.assert_close(
            torch.zeros_like(parameter) if parameter.grad is None else parameter.grad, expected
        )


@pytest.mark.parametrize(
    "arch",
    [
        autoformer(41, (1,), (1,)),
        autoformer(40, (1, 3), (1, 1)),
        autoformer(40, (1,), (3.5,)),
        autoformer(40, (1,) * 4, (1,) * 4),
        autoformer(40, (1,), (1,), Geometry(20, 4, 4)),
    ],
    ids=["width", "heads", "hidden", "depth", "geometry"],
)
def test_what_is_no_slice_is_refused(arch):
    with pytest.raises(VitlabError, match="does not fit"):
        AutoFormer(SUPERNET)(images(), arch)
    with pytest.raises(VitlabError, match="does not fit"):
        AutoFormer(SUPERNET).extract(arch)


def test_drop_path_grows_with_depth_and_acts_in_training_alone():
    network, inputs = from_arch(SUPERNET, seed=0, drop_path=0.6).network, images().expand(32, -1, -1, -1)
    rates = [getattr(block.drop_path, "drop_prob", 0) for block in network.blocks]
    assert rates == pytest.approx([0, 0.3, 0.6])
    assert torch.equal(network.eval()(inputs), AutoFormer(SUPERNET)(inputs))
    assert network.train()(inputs).std(0).min() > 1e-5


def test_layer_norms_use_the_official_epsilon():
    assert {layer.eps for layer in AutoFormer(SUPERNET).modules() if isinstance(layer, nn.LayerNorm)} == {
        1e-5
    }
