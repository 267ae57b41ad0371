"""The tests that every family must pass, the bundled ones and a user's own. Each takes a small space."""

import math
import pickle
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from random import Random
from statistics import median_low
from tempfile import TemporaryDirectory

import torch

from vitlab.benchmarks.architecture_files import read_architecture, write_architecture
from vitlab.models.checkpoints import load_checkpoint, save_checkpoint
from vitlab.models.classifier import from_arch, subnet
from vitlab.models.counting import measured_costs
from vitlab.search.archive import Archive
from vitlab.search.optimum import optimum
from vitlab.search.strategies import Evolution
from vitlab.spaces.architecture import Architecture, input_shape
from vitlab.spaces.budget import Budget, Limit
from vitlab.spaces.costs import count_flops, count_macs, count_params
from vitlab.spaces.dialects import parse_architecture
from vitlab.spaces.registry import family_named
from vitlab.spaces.shapes import block_shapes, has_blocks
from vitlab.spaces.space import MutationRates, SharesWeights, Solvable, Space, all_members, extreme_members

DRAWS, BUILT = 40, 3
MACS_TOLERANCE = 0.05  # a network may pad its tensors for speed, which a formula leaves out


def _draws(space: Space, count: int = DRAWS) -> list[Architecture]:
    rng = Random(0)
    return [space.draw(rng) for _ in range(count)]


def _middle_budget(space: Space) -> Budget:
    return Budget((Limit("macs", count_macs, most=median_low(map(count_macs, _draws(space)))),))


def _logits(network: torch.nn.Module, arch: Architecture, *more: Architecture) -> torch.Tensor:
    images = torch.randn(2, *input_shape(arch), generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        return network.eval()(images, *more)


def check_draws_are_seeded_members(space: Space) -> None:
    assert isinstance(space, Space), "the space lacks a member of the protocol Space"
    assert _draws(space) == _draws(space), "draw uses other randomness than its rng"
    for arch in _draws(space):
        assert isinstance(arch, Architecture), f"{arch!r} lacks a member of the protocol Architecture"
        assert arch in space and arch.family == space.family, f"{arch.text} was drawn, but is no member"
        assert space.geometry in (None, arch.geometry), f"{arch.text} has another geometry than its space"


def check_children_are_seeded_members(space: Space) -> None:
    def children() -> list[Architecture]:
        rng, parents = Random(1), _draws(space)
        mutants = [space.mutate(parent, MutationRates(), rng) for parent in parents]
        return mutants + [space.cross(one, other, rng) for one, other in zip(parents, mutants, strict=True)]

    assert children() == children(), "mutate or cross uses other randomness than its rng"
    for child in children():
        assert child in space, f"the child {child.text} is no member"
    assert space.size == 1 or children()[:DRAWS] != _draws(space), "mutate changes nothing"


def check_lines_and_files_read_back(space: Space) -> None:
    archs = _draws(space)
    # Training changes the classes to those of the data.
    archs += [replace(arch, geometry=replace(arch.geometry, num_classes=7)) for arch in archs]
    assert parse_architecture(family_named(space.family).example).family == space.family, "wrong example"
    with TemporaryDirectory() as folder:
        for arch in archs:
            assert parse_architecture(arch.text) == arch, f"{arch.text} reads as another architecture"
            assert pickle.loads(pickle.dumps(arch)) in {arch}, f"{arch.text} changes between processes"
            write_architecture(path := Path(folder) / "arch.yaml", arch)
            assert read_architecture(path)[0] == arch, f"the file of {arch.text} reads as another"


def check_capabilities_agree_with_draws(space: Space) -> None:
    archs = _draws(space)
    if (listed := all_members(space)) is not None:
        members = set(listed)
        assert len(members) == space.size and members >= set(archs), "size, draw and __iter__ disagree"
    if extremes := list(extreme_members(space) or ()):
        for cost in (count_params, count_macs, count_flops):
            least, most = min(map(cost, extremes)), max(map(cost, extremes))
            assert all(least <= cost(arch) <= most for arch in archs), f"a draw's {cost.name} passes extremes"
    for arch in filter(has_blocks, archs):
        assert len(block_shapes(arch)) == arch.depth, f"{arch.text} has not one shape for each block"
        assert {shape.family for shape in block_shapes(arch)} == {arch.family}, "shapes name another family"


def check_searches_keep_the_budget(space: Space) -> None:
    budget, archive, rng = _middle_budget(space), Archive(), Random(0)
    strategy = Evolution(space, budget, population=6, mutations=3, crossovers=3)
    for _ in range(3):
        archs = strategy.ask(archive, rng)
        assert all(arch in space and budget.admits(arch) for arch in archs), "repair left the space or budget"
        archive.add_generation(archs, list(map(count_params, archs)))
    assert archive, "evolution found nothing within a budget that half of the draws meet"
    if isinstance(space, Solvable):
        best = optimum(space, budget, count_params)
        assert best and budget.admits(best), "the solver misses the budget"
        assert best.params >= archive.best(1)[0].score, "evolution beats the solver's optimum"


def check_costs_are_those_of_the_network(space: Space) -> None:
    for arch in _draws(space, BUILT):
        shape = input_shape(arch)
        params, macs = measured_costs(from_arch(arch, seed=0).network, shape[1:], shape[0])
        assert arch.params == params, f"{arch.text} states {arch.params:,} parameters, and has {params:,}"
        assert math.isclose(arch.macs, macs, rel_tol=MACS_TOLERANCE), (
            f"{arch.text} states {arch.macs:,} multiply-accumulates, and has {macs:,}"
        )


def check_networks_are_seeded_and_reload(space: Space) -> None:
    for arch in _draws(space, BUILT):
        first, again = (from_arch(arch, seed=1) for _ in range(2))
        logits = _logits(first.network, arch)
        assert logits.shape == (2, arch.geometry.num_classes), f"{arch.text} gives {list(logits.shape)}"
        assert torch.equal(logits, _logits(again.network, arch)), f"{arch.text} differs for one seed"
        with TemporaryDirectory() as folder:
            save_checkpoint(path := Path(folder) / "model.ckpt", first)
            loaded = load_checkpoint(path)
            assert loaded.spec.arch == arch, f"the checkpoint of {arch.text} holds another architecture"
            assert torch.equal(logits, _logits(loaded.network, arch)), f"{arch.text} changes when reloaded"


def check_members_are_slices_of_any_supernet(space: Space) -> None:
    if isinstance(space, SharesWeights):
        supernet = from_arch(space.supernet, seed=0)
        for arch in [space.largest_member, *_draws(space, BUILT)]:
            assert arch in space and space.holds(arch), f"{arch.text} is no member that the supernet holds"
            sliced, alone = (
                _logits(supernet.network, arch, arch),
                _logits(subnet(supernet, arch).network, arch),
            )
            assert torch.allclose(sliced, alone, atol=1e-5), f"{arch.text} changes when it is extracted"


FAMILY_CHECKS: tuple[Callable[[Space], None], ...] = (
    check_draws_are_seeded_members,
    check_children_are_seeded_members,
    check_lines_and_files_read_back,
    check_capabilities_agree_with_draws,
    check_searches_keep_the_budget,
    check_costs_are_those_of_the_network,
    check_networks_are_seeded_and_reload,
    check_members_are_slices_of_any_supernet,
)
