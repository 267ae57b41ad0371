"""Everything that a search has evaluated, ranked."""

from bisect import insort
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from vitlab.proxies.scorer import Parts
from vitlab.spaces.architecture import Architecture
from vitlab.spaces.ranking import rank_key

SIGNIFICANT_DIGITS = 5
Combine = Callable[[Sequence[Parts]], Sequence[float]]


class Trial(NamedTuple):
    arch: Architecture
    score: float
    generation: int
    parts: Parts | None = None  # where the score is made of their ranks

    @property
    def rounded(self) -> float:
        """Return the rounded score, which a search compares. Later digits may differ between devices."""
        return float(f"{self.score:.{SIGNIFICANT_DIGITS}g}")


class Archive:
    def __init__(self, trials: Iterable[Trial] = ()) -> None:
        self.trials: list[Trial] = []  # in the order of their evaluation
        self._ranked: list[tuple[tuple[float, int, str], Trial]] = []
        self._archs: set[Architecture] = set()
        for trial in trials:
            self._add(trial)

    def __len__(self) -> int:
        return len(self.trials)

    def __contains__(self, arch: Architecture) -> bool:
        return arch in self._archs

    @property
    def generations(self) -> int:
        return self.trials[-1].generation + 1 if self.trials else 0

    def best(self, count: int) -> list[Trial]:
        return [trial for _, trial in self._ranked[:count]]

    def add_generation(self, archs: Sequence[Architecture], scores: Sequence[float]) -> None:
        generation = self.generations
        for arch, score in zip(archs, scores, strict=True):
            self._add(Trial(arch, float(score), generation))

    def with_ranked_generation(
        self, archs: Sequence[Architecture], parts: Sequence[Parts], combine: Combine
    ) -> "Archive":
        """Return a new archive with `archs`, in which every score is computed afresh from all ranks."""
        generation = self.generations
        added = (Trial(arch, 0, generation, own) for arch, own in zip(archs, parts, strict=True))
        return _ranked([*self.trials, *added], combine)

    def with_parts(self, parts: Sequence[Parts], combine: Combine) -> "Archive":
        """Return a new archive of the same trials, with these `parts` and the scores that they give."""
        return _ranked([t._replace(parts=own) for t, own in zip(self.trials, parts, strict=True)], combine)

    def _add(self, trial: Trial) -> None:
        self.trials.append(trial)
        self._archs.add(trial.arch)
        insort(self._ranked, (rank_key(trial.arch, trial.rounded), trial))


def _ranked(trials: Sequence[Trial], combine: Combine) -> Archive:
    scores = combine([trial.parts or {} for trial in trials])
    return Archive(trial._replace(score=score) for trial, score in zip(trials, scores, strict=True))
