from random import Random

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from experiments.gpu_check.simulated_gpu import simulated_gpu
from vitlab.benchmarks.space_files import load_space
from vitlab.models.clock import call_milliseconds
from vitlab.models.latency import Stopwatch, part_keys, predicted_latency
from vitlab.spaces.space_fields import parse_space

GEOMETRY = {"img_size": 32, "patch_size": 8, "num_classes": 10}
SPACES = [
    {"embed_dim": [32, 48], "depth": [2, 3], "num_heads": [1, 2], "mlp_ratio": [2, 4]},
    {
        "base_dim": [8, 16],
        "depth": [[1, 2, 1], [2, 1, 2]],
        "num_heads": [[1, 2, 2], [2, 2, 4]],
        "mlp_ratio": [2],
    },
]


class CountingStopwatch(Stopwatch):
    """Arithmetic stands in for time, so that the parts must add up to the whole exactly."""

    def milliseconds(self, works):
        counts = {}
        for key, work in works.items():
            with FlopCounterMode(display=False) as counter:
                work()
            counts[key] = counter.get_total_flops()
        return counts


@pytest.mark.parametrize("fields", SPACES)
def test_the_parts_add_up_to_whole_networks(fields):
    space, stopwatch = parse_space(fields | GEOMETRY), CountingStopwatch(torch.device("cpu"), 2, 1)
    parts = stopwatch.time_parts(space.extremes())
    assert parts.keys() == part_keys(space)
    archs = list(space)[::7]
    assert [predicted_latency(parts)(arch) for arch in archs] == stopwatch.time_networks(archs)


def test_timing_gives_each_part_a_time_and_restores_the_threads(monkeypatch):
    monkeypatch.setattr("vitlab.models.latency.MOST_ROUNDS", 1)
    space, threads = parse_space(SPACES[0] | GEOMETRY), torch.get_num_threads()
    parts = Stopwatch(torch.device("cpu"), 1, threads + 1).time_parts(space.extremes())
    assert len(parts) == 2 + 2 * 4 and min(parts.values()) > 0
    assert torch.get_num_threads() == threads


def test_on_a_gpu_parts_are_fitted_to_whole_networks(monkeypatch):
    space, rng = load_space("micro"), Random(0)
    members = [space.draw(rng) for _ in range(200)]

    def true_time(arch):  # a sum over the trunk and the blocks
        return 1 + arch.macs / 1e6

    monkeypatch.setattr(Stopwatch, "time_networks", lambda _, archs: list(map(true_time, archs)))
    parts = Stopwatch(torch.device("cuda"), 1, 1).fit_parts(members, lambda: rng.choice(members))
    assert list(map(predicted_latency(parts), members)) == pytest.approx(list(map(true_time, members)))


def test_a_gpus_time_is_read_from_events_around_the_whole_call(monkeypatch):
    order = []
    with simulated_gpu(), monkeypatch.context() as patch:
        patch.setattr(torch.cuda, "synchronize", lambda device: order.append("idle"))
        patch.setattr(torch.cuda.Event, "record", lambda event, stream: order.append("event"))
        patch.setattr(torch.cuda.Event, "synchronize", lambda event: order.append("wait"))
        patch.setattr(torch.cuda.Event, "elapsed_time", lambda start, end: 7.0)
        assert call_milliseconds(lambda: order.append("work"), torch.device("cuda")) == 7
    assert order == ["idle", "event", "work", "event", "wait"]
