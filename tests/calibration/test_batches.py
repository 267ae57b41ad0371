from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from vitlab.calibration.batches import StepSampler, dealt
from vitlab.data.batching import Batching


def partners(batch):
    """Whom each image is mixed with: the batch is reversed, after an odd one has repeated its first."""
    padded = batch + batch[: len(batch) % 2]
    return dict(zip(batch, reversed(padded), strict=False))


@given(st.integers(1, 40), st.integers(1, 9))
def test_parts_hold_every_image_once_and_with_its_partner(count, parts):
    hands = dealt(count, parts)
    assert len(hands) == parts and sorted(place for hand in hands for place in hand) == list(range(count))
    assert {a: b for hand in hands for a, b in partners(hand).items()} == partners(list(range(count)))


def steps(images, batch_size, device_batch_size, processes):
    """For each step: every image's seed, its step's seed and its weight in the mean gradient."""
    batching = Batching(images, batch_size, device_batch_size, processes)
    found = [{} for _ in batching.shares]
    for rank in range(processes):
        parts = list(sampler := StepSampler(batching, repeats=1, seed=3, rank=rank))
        assert len(parts) == len(sampler)
        numbers = [n for n, share in enumerate(batching.shares) for _ in range(batching.passes(share))]
        for number, part in zip(numbers, parts, strict=True):
            for index, seed in zip(part.indices, part.picture_seeds, strict=True):
                if part.weight:
                    found[number][index] = seed, part.seed, part.weight / len(part.indices) / processes
    return found


@given(st.integers(2, 60), st.integers(1, 6), st.integers(1, 9), st.integers(1, 4))
def test_any_processes_and_passes_make_the_steps_of_one(images, share, device_batch_size, processes):
    size = share * processes
    whole, divided = steps(images, size, size, 1), steps(images, size, device_batch_size, processes)
    assert sorted(index for step in whole for index in step) == list(range(images))
    for one, many in zip(whole, divided, strict=True):
        assert many == {index: (*seeds, approx(1 / len(one))) for index, (*seeds, _) in one.items()}
