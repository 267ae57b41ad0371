"""Choosing among a search's best by short trainings."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

Candidate = TypeVar("Candidate")


def diverse_first(ranked: Iterable[Candidate], kind: Callable[[Candidate], Hashable]) -> Iterator[Candidate]:
    """Yield the best of each kind in their order, and then the rest in theirs."""
    seen, rest = set(), []
    for candidate in ranked:
        if kind(candidate) in seen:
            rest.append(candidate)
        else:
            seen.add(kind(candidate))
            yield candidate
    yield from rest


def successive_halving(
    candidates: Sequence[Candidate], rounds: int, loss: Callable[[Candidate, int], float | None]
) -> list[Candidate]:
    """Return the candidates, the best first. After each round, counted from 0, the worse half drops out.

    `loss` gives None when time is up; the order then stays as the round before left it.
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
        ranked = [alive[index] for index in sorted(range(len(alive)), key=losses.__getitem__)]
        half = -(-len(ranked) // 2)
        alive, out = ranked[:half], ranked[half:] + out
    return alive + out
