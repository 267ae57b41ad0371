import torch

from experiments.mask_study.rules import equiangular


def test_a_code_is_equally_far_from_all_others_and_nearest_to_its_own_mean():
    means = 3 + torch.randn(5, 12, generator=torch.Generator().manual_seed(0))
    codes = equiangular(means)
    torch.testing.assert_close(codes @ codes.T, 1.25 * torch.eye(5) - 0.25)
    assert (codes @ (means - means.mean(0)).T).argmax(1).tolist() == list(range(5))
