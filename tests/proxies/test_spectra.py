import numpy as np
import pytest
import torch

from tests.proxies import reference
from tests.proxies.miniatures import AUTOFORMERS, PITS, images, trained
from vitlab import build
from vitlab.proxies.spectra import covariance_values, feature_matrices, noise_like, spectrum


@pytest.mark.parametrize("axis", ["token", "embedding"])
def test_values_are_those_of_numpys_covariance(axis):
    matrix = images()[0, 0, :7]
    expected = np.linalg.svd(np.cov(matrix.numpy(), rowvar=axis == "token"))[1]
    assert covariance_values(matrix, axis) == pytest.approx(expected, abs=1e-9)


def test_layers_of_different_sizes_are_averaged_where_they_reach():
    narrow, wide = images()[0, 0, :, :3], images()[0, 1, :, :5]
    logs = [np.log(np.linalg.svd(np.cov(matrix.numpy().T))[1]) for matrix in (narrow, wide)]
    found = spectrum([narrow, wide], "embedding")
    assert found.log_mean == pytest.approx([*(logs[0] + logs[1][:3]) / 2, *logs[1][3:]])
    assert found.log_deviation == pytest.approx([*abs(logs[0] - logs[1][:3]) / 2, 0, 0])


def test_a_collapsed_matrix_stands_out_from_noise():
    collapsed = [images()[0, 0, :10, :2] @ images()[0, 1, :2].repeat(1, 20)]
    assert spectrum(collapsed, "token").leading_share == 2 / 10
    assert spectrum(noise_like(collapsed, 0), "token").leading_share == 1
    assert spectrum([torch.zeros(4, 5)], "token").leading_share == 0


@pytest.mark.parametrize("arch", [AUTOFORMERS[0], PITS[0]], ids=["autoformer", "pit"])
def test_a_whole_network_hands_out_every_feature(arch):
    if arch.family == "pit":
        network = build(arch).eval()
        _, expected = reference.pit(network, images()[0])
    else:
        network = trained(arch)
        _, expected = reference.autoformer(network.state_dict(), arch, images()[0])
    for name, matrices in feature_matrices(network, arch, images(), reference.FEATURES).items():
        for ours, theirs in zip(matrices, expected[name], strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-4)
