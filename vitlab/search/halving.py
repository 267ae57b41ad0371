"""Choosing among a search's best by short trainings."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

Candidate = TypeVar("Candidate")


def diverse_first(
    ranked: Iterable[Candidate],
    kind: Callable[[Candidate], Hashable],
    fits: Callable[[Candidate], bool] = lambda _: True,
) -> Iterator[Candidate]:
    """Yield the best of each kind that `fits` in their order, and then the rest that fit in theirs.

    `fits` may be slow, so it is asked only of a candidate whose turn has come.
    """
    seen, rest = set(), []
    for candidate in ranked:
        if kind(candidate) in seen:
            rest.append(candidate)
        elif fits(candidate):
            seen.add(kind(candidate))
            yield candidate
    yield from filter(fits, rest)


def successive_halving(
    candidates: Sequence[Candidate],
    rounds: int,
    loss: Callable[[Candidate, int], float | None],
    head_start: float = 0,
) -> list[Candidate]:
    """Return the candidates, the best first. After each round, counted from 0, the worse half drops out.

    `loss` gives None when time is up; the order then stays as the round before left it. With a `head_start`,
    the first candidate reaches the last round, and yields there only to a loss that is that share lower.
    """
    alive = list(candidates)
    out: list[Candidate] = []
    for number in range(rounds):
        if len(alive) < 2:
            break
        losses = []
        for candidate in alive:
            if (found := loss(candidate, number)) is None:
                return alive + out
            losses.append(found)
        if head_start:
            losses[0] = losses[0] * (1 - head_start) if number == rounds - 1 else -math.inf
        ranked = [alive[index] for index in sorted(range(len(alive)), key=losses.__getitem__)]
        half = max(-(-len(ranked) // 2), 2 if head_start else 1)
        alive, out = ranked[:half], ranked[half:] + out
    return alive + out
