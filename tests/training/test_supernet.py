from functools import partial

import torch

from tests.training.small_runs import GEOMETRY, dark_and_bright, fit, recipe
from vitlab.models.autoformer.modules import AutoFormer
from vitlab.spaces.autoformer.architecture import uniform_arch
from vitlab.spaces.autoformer.space import AutoFormerSpace
from vitlab.training.supernet import SupernetModule

SPACE = AutoFormerSpace("small", (8, 16), (1, 2), (1, 2), (1, 2), uniform_arch(24, 3, 2, 2, GEOMETRY))


def test_each_step_trains_one_subnet_and_validation_judges_the_largest():
    network, calls = AutoFormer(SPACE.supernet), {True: [], False: []}
    network.register_forward_pre_hook(lambda module, inputs: calls[module.training].append(inputs[1]))
    plan, images = recipe(device_batch_size=2, weight_decay=0), dark_and_bright(16)
    fit(plan, images, partial(SupernetModule, network, plan, space=SPACE), val=images)
    trained = calls[True]
    assert len(trained) == 16
    assert trained[::2] == trained[1::2]  # both passes of a step
    assert trained[:8] != trained[8:]
    assert all(arch in SPACE for arch in trained)
    assert set(calls[False]) == {SPACE.largest_member} == {uniform_arch(16, 2, 2, 2, GEOMETRY)}

    fresh = AutoFormer(SPACE.supernet)
    changed = (network.head.weight != fresh.head.weight).any(0)
    assert changed.tolist() == [True] * 16 + [False] * 8
    assert torch.equal(network.blocks[2].fc1.weight, fresh.blocks[2].fc1.weight)


def test_the_seed_chooses_the_subnets():
    modules = [SupernetModule(AutoFormer(SPACE.supernet), recipe(), 1, SPACE, seed) for seed in (0, 0, 1)]
    first, again, other = ([module.subnet(step) for step in range(9)] for module in modules)
    assert first == again != other
