"""Scores on a simulated GPU: within its memory, and whatever the caller has set."""

import logging

import pytest
import torch

from experiments.gpu_check.simulated_gpu import simulated_gpu
from tests.proxies.miniatures import AUTOFORMERS, images, many_autoformers
from vitlab.errors import VitlabError
from vitlab.models.arithmetic import repeatable_float32
from vitlab.proxies.baselines.catalogue import BASELINES
from vitlab.proxies.baselines.scorer import BaselineScorer
from vitlab.proxies.feature_proxy import FeatureProxy
from vitlab.proxies.forward import ForwardScorer

IMAGES, LABELS = images(16), torch.arange(16) % 4


def scores_and_peak(scorer, archs, memory=2**34):
    with simulated_gpu(memory=int(memory)) as gpu:
        return scorer(archs, "cuda"), gpu.peak


def baseline(name, **options):
    return BaselineScorer(BASELINES[name], IMAGES, LABELS, **options)


@pytest.mark.parametrize("name", ["grasp", "te_score"])
def test_a_baseline_fits_the_free_memory_or_halves(name, caplog):
    caplog.set_level(logging.INFO, "vitlab")
    archs = AUTOFORMERS[:1]
    expected, peak = scores_and_peak(baseline(name), archs)
    assert scores_and_peak(baseline(name, batch_size=2), archs)[1] < 0.6 * peak
    for options, has_run_out in (({}, False), ({"batch_size": 16}, True)):
        found, _ = scores_and_peak(baseline(name, **options), archs, 0.6 * peak)
        assert found == pytest.approx(expected, rel=1e-4)
        assert ("going on with" in caplog.text) == has_run_out


def test_feature_scores_go_on_in_smaller_batches():
    archs = many_autoformers()[:24]
    expected, peak = scores_and_peak(ForwardScorer(FeatureProxy(), images=IMAGES), archs)
    found, _ = scores_and_peak(ForwardScorer(FeatureProxy(), images=IMAGES), archs, 0.7 * peak)
    assert found == pytest.approx(expected, rel=1e-6)
    with pytest.raises(torch.OutOfMemoryError):
        scores_and_peak(ForwardScorer(FeatureProxy(), images=IMAGES), archs, 0.01 * peak)


def test_the_callers_settings_change_no_score_and_come_back():
    with simulated_gpu():
        expected = ForwardScorer(FeatureProxy())(AUTOFORMERS[:2], "cuda")
        torch.set_float32_matmul_precision("medium")
        try:
            with torch.autocast("cuda", torch.bfloat16):
                assert ForwardScorer(FeatureProxy())(AUTOFORMERS[:2], "cuda") == expected
            assert torch.get_float32_matmul_precision() == "medium"
        finally:
            torch.set_float32_matmul_precision("highest")
    assert torch.backends.cudnn.enabled and not torch.are_deterministic_algorithms_enabled()


def test_tf32_by_torchs_newer_switch_is_off_for_a_score_and_comes_back(tmp_path):
    products = torch.backends.cuda.matmul
    before, products.fp32_precision = products.fp32_precision, "tf32"
    try:
        with simulated_gpu(), repeatable_float32(torch.device("cuda")):
            assert not products.allow_tf32
        assert products.fp32_precision == "tf32"
        assert ForwardScorer(FeatureProxy(), cache_dir=tmp_path)(AUTOFORMERS[:1])
    finally:
        products.fp32_precision = before


@pytest.mark.parametrize("scorer", [ForwardScorer(FeatureProxy()), baseline("snip")], ids=str)
def test_apples_gpu_is_refused_by_name(scorer):
    with simulated_gpu("mps"), pytest.raises(VitlabError, match="float64, which the device mps"):
        scorer(AUTOFORMERS[:1], "mps")
