from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vitlab.data.batching import Batching, PassSampler


def epoch(batching, number=0, *, rank=0, repeats=1, seed=0):
    sampler = PassSampler(batching, repeats=repeats, seed=seed, rank=rank)
    sampler.set_epoch(number)
    passes = list(sampler)
    assert len(passes) == len(sampler)
    return passes


def indices(passes):
    return [index for each in passes for index in each.indices]


@given(st.integers(1, 90), st.integers(1, 40), st.integers(1, 12), st.integers(1, 3))
def test_processes_keep_in_step_and_cover_every_image(images, batch, device_batch, processes):
    batching = Batching(images, batch, device_batch, processes)
    ranks = [epoch(batching, rank=rank) for rank in range(processes)]
    assert len({tuple(len(each.indices) for each in passes) for passes in ranks}) == 1
    seen = [index for passes in ranks for index in indices(passes)]
    assert set(seen) == set(range(images))
    assert len(seen) < images + 2 * processes
    assert max(len(each.indices) for each in ranks[0]) <= device_batch
    # Lightning steps after every `accumulation` passes, and after the last.
    steps = [ranks[0][i : i + batching.accumulation] for i in range(0, len(ranks[0]), batching.accumulation)]
    assert [sum(each.weight for each in step) for step in steps] == pytest.approx([1] * batching.steps)


def test_imagenet_reaches_the_published_batch_on_two_devices():
    batching = Batching(1_281_167, 1024, 128, processes=2)
    assert (batching.step_size, batching.accumulation, batching.steps) == (1024, 4, 1252)


def test_a_last_step_never_has_one_image():
    assert [len(each.indices) for each in epoch(Batching(9, 4, 4))] == [4, 4, 2]


def test_an_epoch_can_be_cut_short():
    assert len(indices(epoch(Batching(100, 4, 4, max_steps=3)))) == 12


def test_order_and_seeds_depend_on_the_seed_the_epoch_and_the_process():
    batching = Batching(40, 8, 4, processes=2)
    assert epoch(batching, 3) == epoch(batching, 3)
    others = [epoch(batching, 3), epoch(batching, 4), epoch(batching, 3, seed=1), epoch(batching, 3, rank=1)]
    assert len({tuple(indices(passes)) for passes in others}) == 4
    assert len({each.seed for passes in others for each in passes}) == 20


def test_repeated_augmentation_shows_a_third_of_the_images_three_times():
    assert list(Counter(indices(epoch(Batching(30, 6, 6), repeats=3))).values()) == [3] * 10
