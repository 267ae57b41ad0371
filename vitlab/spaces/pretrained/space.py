"""The space of a few backbones' sub-networks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from math import comb
from operator import truediv
from random import Random
from statistics import median_low
from typing import Any, ClassVar, NamedTuple, Self

from vitlab.spaces.architecture import Architecture
from vitlab.spaces.budget import Budget
from vitlab.spaces.pretrained.architecture import CHANNEL_STEP, PretrainedArch
from vitlab.spaces.registry import family_named
from vitlab.spaces.space import MutationRates

DEFAULT_BACKBONES = (
    "vit_tiny_patch16_224.augreg_in21k_ft_in1k",
    "vit_small_patch16_224.augreg_in21k_ft_in1k",
    "deit_tiny_patch16_224.fb_in1k",
    "facebook/dinov2-small",
)
LARGE_BACKBONE = "google/vit-base-patch16-224"  # joins the default ones where the budget can use it
_FOUNDING_DEPTHS = (2 / 3, 1, 1 / 2, 5 / 6)  # shares of a backbone's blocks, in the order that they are tried
_GROWTH = 0.75  # the chance that a child takes the largest image size that the budget allows


class Genes(NamedTuple):
    """The last four are shares, so that they carry over to another backbone or image size."""

    whole: PretrainedArch
    size: int
    reach: int
    pooling: str
    skipped: tuple[int, ...] = ()
    merge: float = 0
    heads: float = 1
    mlp: float = 1
    merge_from: float = 0


@dataclass(frozen=True)
class PretrainedSpace:
    """With no `pooling`, each backbone keeps its own."""

    family: ClassVar[str] = PretrainedArch.family
    geometry: ClassVar[None] = None

    name: str
    backbones: tuple[str, ...] | None = None  # None: the default ones
    opened: tuple[PretrainedArch, ...] = ()  # the uncut backbones, where they have been looked up already
    min_size: int = 32
    max_size: int | None = None
    min_depth: float = 0.25  # the least share of a backbone's blocks
    pooling: tuple[str, ...] = ("cls", "mean", "both")
    merge: tuple[float, ...] = (0,)  # shares of the patches that each block merges
    merge_from: tuple[float, ...] = (0,)  # shares of a backbone's blocks that come before any merging
    heads: tuple[float, ...] = (1,)
    mlp: tuple[float, ...] = (1,)
    skips: int = 0  # the most inner blocks that are left out
    fills_budget: bool = True  # False where every cost is of interest, as for a Pareto front

    @cached_property
    def wholes(self) -> tuple[PretrainedArch, ...]:
        """The uncut backbones at their own sizes. Looking them up needs torch, but not their weights."""
        if self.opened:
            return self.opened
        return tuple(
            map(family_named(self.family).load_networks().whole, self.backbones or DEFAULT_BACKBONES)
        )

    def with_classes(self, classes: int) -> Self:
        wholes = (replace(w, geometry=replace(w.geometry, num_classes=classes)) for w in self.wholes)
        return replace(self, opened=tuple(wholes))

    def sizes(self, whole: PretrainedArch) -> range:
        patch, own = whole.geometry.patch_size, whole.geometry.img_size
        largest = max(patch, min(own, self.max_size or own) // patch * patch)
        return range(min(largest, -(-self.min_size // patch) * patch), largest + 1, patch)

    def reaches(self, whole: PretrainedArch) -> range:
        return range(max(1, round(self.min_depth * whole.reach)), whole.reach + 1)

    def poolings(self, whole: PretrainedArch) -> Sequence[str]:
        return self.pooling or (whole.pooling,)

    def build(self, genes: Genes) -> PretrainedArch:
        """Return the member nearest to `genes`."""
        whole = genes.whole
        size = min(self.sizes(whole), key=lambda size: abs(size - genes.size))
        reach = min(self.reaches(whole), key=lambda reach: abs(reach - genes.reach))
        channels = max(1, round(genes.mlp * whole.hidden / CHANNEL_STEP)) * CHANNEL_STEP
        arch, first = whole.at_size(size), round(genes.merge_from * whole.reach)
        merge = round(genes.merge * arch.patches) if first < reach else 0
        return replace(
            arch,
            reach=reach,
            heads=max(1, round(genes.heads * whole.heads)),
            hidden=whole.hidden if genes.mlp == 1 else min(channels, whole.hidden),
            pooling=genes.pooling if genes.pooling in self.poolings(whole) else self.poolings(whole)[-1],
            merge=merge,
            merge_from=first if merge else 0,
            skipped=tuple(index for index in genes.skipped if 0 < index < reach - 1)[: self.skips],
        )

    def genes(self, arch: PretrainedArch) -> Genes:
        whole = next(whole for whole in self.wholes if whole.backbone == arch.backbone)
        # Where merging cannot be off, a member without any has ended before it began.
        first = arch.merge_from if arch.merge or 0 in self.merge else whole.reach
        own = arch.merge, arch.heads, arch.hidden, first
        totals = arch.patches, whole.heads, whole.hidden, whole.reach
        shares = map(_nearest, self._shares, map(truediv, own, totals))
        return Genes(whole, arch.geometry.img_size, arch.reach, arch.pooling, arch.skipped, *shares)

    @property
    def _shares(self) -> tuple[tuple[float, ...], ...]:
        """The choices for each share of `Genes`, in their order there."""
        return self.merge, self.heads, self.mlp, self.merge_from

    def _trunks(self, whole: PretrainedArch, reach: int) -> set[PretrainedArch]:
        choices = product(self.sizes(whole), product(*self._shares))
        return {self.build(Genes(whole, size, reach, "", (), *shares)) for size, shares in choices}

    @property
    def size(self) -> int:
        return sum(
            len(self._trunks(whole, reach))
            * len(self.poolings(whole))
            * sum(comb(max(0, reach - 2), gaps) for gaps in range(self.skips + 1))
            for whole in self.wholes
            for reach in self.reaches(whole)
        )

    def __contains__(self, arch: Architecture) -> bool:
        is_known = isinstance(arch, PretrainedArch) and any(w.backbone == arch.backbone for w in self.wholes)
        return is_known and self.build(self.genes(arch)) == arch  # type: ignore[arg-type]

    def extremes(self) -> Iterator[PretrainedArch]:
        for whole in self.wholes:
            sizes, reaches = self.sizes(whole), self.reaches(whole)
            for pooling, merge in product(self.poolings(whole), self.merge):
                least, most = ([*map(end, self._shares[1:])] for end in (min, max))
                for reach in reaches:  # a longer reach with more gaps can merge where a shorter cannot
                    yield self.build(Genes(whole, sizes[0], reach, pooling, (*range(reach),), merge, *least))
                yield self.build(Genes(whole, sizes[-1], reaches[-1], pooling, (), merge, *most))

    def _drawn(self, whole: PretrainedArch, rng: Random) -> Genes:
        inner = range(1, whole.reach - 1)
        skipped = tuple(sorted(rng.sample(inner, rng.randint(0, min(self.skips, len(inner))))))
        size, reach, pooling = (rng.choice(of(whole)) for of in (self.sizes, self.reaches, self.poolings))
        shares = map(rng.choice, self._shares)
        return Genes(whole, size, reach, pooling, skipped, *shares)  # type: ignore[arg-type]

    def draw(self, rng: Random) -> PretrainedArch:
        return self.build(self._drawn(rng.choice(self.wholes), rng))

    def mutate(self, parent: PretrainedArch, rates: MutationRates, rng: Random) -> PretrainedArch:
        """The size and the depth move by small steps; the other genes are drawn afresh."""
        own = self.genes(parent)
        fresh = self._drawn(rng.choice(self.wholes), rng)._replace(
            size=own.size + rng.choice((-1, 1)) * parent.geometry.patch_size,
            reach=own.reach + rng.choice((-2, -1, 1, 2)),
        )
        chances = (rates.block, *[rates.shape] * 3, *[rates.block] * 5)
        genes: list[Any] = [
            new if rng.random() < chance else old
            for old, new, chance in zip(own, fresh, chances, strict=True)
        ]
        return self.build(Genes(*genes))

    def cross(self, first: PretrainedArch, second: PretrainedArch, rng: Random) -> PretrainedArch:
        genes: list[Any] = [
            rng.choice(pair) for pair in zip(self.genes(first), self.genes(second), strict=True)
        ]
        return self.build(Genes(*genes))

    def at_every_cost(self) -> Self:
        return replace(self, fills_budget=False)

    def repairer(self, budget: Budget) -> "_Repairer":
        return _Repairer(self, budget)


def _nearest(choices: Sequence[float], value: float) -> float:
    return min(choices, key=lambda choice: abs(choice - value))


@dataclass(frozen=True)
class _Repairer:
    """The image size is what gives way to a budget, and after it the depth. What is left undoes merging."""

    space: PretrainedSpace
    budget: Budget

    def founders(self, rng: Random) -> Iterator[PretrainedArch | None]:
        """First each backbone at a few depths, plain and then with merging; after those, random members."""
        space = self.space
        others = max(space.heads), max(space.mlp), median_low(space.merge_from)
        for merge, share, whole in product(
            sorted({min(space.merge), max(space.merge)}), _FOUNDING_DEPTHS, space.wholes
        ):
            size = whole.geometry.img_size if space.fills_budget else rng.choice(space.sizes(whole))
            reach = round(share * whole.reach)
            yield self._shrunk(Genes(whole, size, reach, "both", (), merge, *others))
        while True:
            yield self.repair(space.draw(rng), rng)

    def repair(self, arch: PretrainedArch, rng: Random) -> PretrainedArch | None:
        genes = self.space.genes(arch)
        grows = self.space.fills_budget and rng.random() < _GROWTH
        return self._shrunk(genes._replace(size=genes.whole.geometry.img_size) if grows else genes)

    def _shrunk(self, genes: Genes) -> PretrainedArch | None:
        sizes = [size for size in reversed(self.space.sizes(genes.whole)) if size <= genes.size]
        milder = sorted(
            share for share in self.space.merge if share < genes.merge and self.space.fills_budget
        )
        candidates = (
            self.space.build(genes._replace(size=size, reach=reach, merge=merge))
            for reach in range(genes.reach, self.space.reaches(genes.whole)[0] - 1, -1)
            for size in sizes
            for merge in (*milder, genes.merge)
        )
        return next(filter(self.budget.admits, candidates), None)
