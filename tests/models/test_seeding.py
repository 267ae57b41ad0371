import math

import pytest
import torch
from scipy import stats
from torch import nn

from tests.proxies.miniatures import AUTOFORMERS, GEOMETRY, PITS, SUPERNET, autoformer
from vitlab import build
from vitlab.models.autoformer.modules import AutoFormer
from vitlab.spaces.pit.architecture import PitArch

BUILDERS = {
    "autoformer": lambda seed=0: AutoFormer(autoformer(192, (3, 2), (2, 2)), seed=seed),
    "pit": lambda seed=0: build(PitArch(64, (2, 1, 1), (2, 2, 4), 1, GEOMETRY), seed=seed),
}
each_family = pytest.mark.parametrize("family", BUILDERS)


@each_family
def test_each_tensor_has_its_distribution(family):
    for place, module in BUILDERS[family]().named_modules():
        for name, parameter in module.named_parameters(recurse=False):
            values, where = parameter.detach().flatten().numpy(), f"{place}.{name}"
            if isinstance(module, nn.LayerNorm):
                assert (values == (name == "weight")).all(), where
            elif isinstance(module, nn.Conv2d) or (isinstance(module, nn.Linear) and family == "pit"):
                bound = 1 / math.sqrt(math.prod(module.weight.shape[1:]))
                assert abs(values).max() <= bound * (1 + 1e-6), where
                assert stats.kstest(values, stats.uniform(-bound, 2 * bound).cdf).pvalue > 1e-4, where
            elif name == "bias":
                assert not values.any(), where
            else:
                assert stats.kstest(values / 0.02, stats.Normal().cdf).pvalue > 1e-4, where


@each_family
def test_no_row_repeats_within_or_between_tensors_or_seeds(family):
    networks = [BUILDERS[family](seed) for seed in (0, 1)]
    rows = torch.cat([p[:, :8] for network in networks for p in network.parameters() if p.dim() == 2])
    assert len(rows.unique(dim=0)) == len(rows)


@each_family
def test_the_global_generator_is_neither_read_nor_moved(family):
    first = BUILDERS[family]()
    torch.rand(1)
    state = torch.get_rng_state()
    second = BUILDERS[family]()
    assert torch.equal(torch.get_rng_state(), state)
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("supernet", [SUPERNET, autoformer(130, (3,) * 4, (4,) * 4)], ids=["snug", "large"])
@pytest.mark.parametrize("arch", AUTOFORMERS[:2], ids=lambda arch: arch.text)
def test_weights_do_not_depend_on_the_supernets_size(supernet, arch):
    inherited = AutoFormer(supernet, seed=5).extract(arch)
    torch.testing.assert_close(inherited.state_dict(), AutoFormer(arch, seed=5).state_dict(), rtol=0, atol=0)


def test_pit_tensors_depend_on_their_place_and_shape_alone():
    deep, shallow = build(PITS[0]).state_dict(), build(PITS[2]).state_dict()
    assert shallow.keys() < deep.keys()
    torch.testing.assert_close({key: deep[key] for key in shallow}, dict(shallow), rtol=0, atol=0)
