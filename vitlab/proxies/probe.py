"""The definition of the ridge probe. Free of torch, so that a config can be checked at once."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RidgeProbe:
    images: int | None = None  # None: ten a class, but from 500 to 2,000

    def __str__(self) -> str:
        return "a ridge head's leave-one-out fit to the labels"
