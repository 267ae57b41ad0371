from contextlib import nullcontext
from copy import deepcopy

import pytest
import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset

from tests.calibration.networks import backbone, batch, quiet_trainer, stirred, two_pass
from vitlab.calibration.module import CalibratorModule
from vitlab.errors import VitlabError
from vitlab.training.classifier import ClassifierModule
from vitlab.training.partial_tuning import restrict
from vitlab.training.pass_size import largest_pass
from vitlab.training.recipe import Recipe


def recipe(tune):
    return Recipe(tune=tune, lora_rank=2, epochs=3, warmup_epochs=0, lr=1e-2)


def changes(module):
    """Each parameter that three steps change, and by how much."""
    before = deepcopy(module.network.state_dict())
    quiet_trainer(max_epochs=3).fit(module, DataLoader(TensorDataset(*batch(dtype=torch.float32)), 5))
    after = module.network.state_dict()
    assert after.keys() == before.keys() and module.history[-1].loss < module.history[0].loss
    return {name: after[name] - old for name, old in before.items() if not torch.equal(after[name], old)}


def test_norm_trains_the_layer_norms_and_the_head_alone():
    network = stirred(backbone("plain").network)
    expected = {name for name, _ in network.named_parameters() if "norm" in name or "head" in name}
    assert changes(ClassifierModule(network, recipe("norm"), 1)).keys() == expected


@pytest.mark.parametrize("kind", ["plain", "autoformer", "two_pass"])
def test_lora_changes_every_matrix_by_its_rank_also_where_weights_are_read_directly(kind):
    if kind == "two_pass":
        module = CalibratorModule(two_pass("plain").float(), recipe("lora"), 1)
    else:
        module = ClassifierModule(stirred(backbone(kind).network), recipe("lora"), 1)
    rest = {n: c for n, c in changes(module).items() if "head" not in n and "feedback" not in n}
    assert sum("qkv" in name for name in rest) == 3
    assert {int(torch.linalg.matrix_rank(change.flatten(1), atol=1e-5)) for change in rest.values()} == {2}


def test_the_updates_get_the_gradient_of_the_formula():
    network, (images, labels) = stirred(backbone("plain").network).double(), batch()
    plain, low_rank = deepcopy(network), restrict(network, recipe("lora"), ("head",), seed=0)
    low_rank.through(network, lambda: F.cross_entropy(network(images), labels)).backward()
    F.cross_entropy(plain(images), labels).backward()
    layer = low_rank.layers[list(low_rank.shapes).index("blocks.1.mlp.fc1.weight")]
    down, up = layer.lora_A["default"].weight, layer.lora_B["default"].weight
    torch.testing.assert_close(up.grad, plain.blocks[1].mlp.fc1.weight.grad @ down.T)


def test_the_memory_trial_keeps_the_activations_that_low_rank_updates_need():
    module, graphs = ClassifierModule(backbone("plain").network, recipe("lora"), 1), []
    module.restrict()
    module.network.blocks[0].register_forward_hook(lambda _, __, output: graphs.append(output.requires_grad))
    assert largest_pass(module, (3, 32, 32), 2, torch.device("cpu"), nullcontext()) == 2 and graphs == [True]


def test_a_network_without_such_layers_is_refused():
    with pytest.raises(VitlabError, match="no such layer"):
        restrict(torch.nn.Linear(2, 2), recipe("norm"), ("head",), seed=0)
