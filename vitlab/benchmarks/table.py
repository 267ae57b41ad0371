"""Architectures with their measured accuracies."""

from dataclasses import dataclass

from vitlab.spaces.architecture import Architecture


@dataclass(frozen=True)
class AccuracyTable:
    """Distinct architectures of one family, in file order, each with its value in the column `target`.

    `notes` are sentences for the user: what was dropped or averaged, and warnings.
    """

    archs: tuple[Architecture, ...]
    accuracies: tuple[float, ...]
    target: str
    notes: tuple[str, ...] = ()
    unmeasured: tuple[Architecture, ...] = ()  # only where the reader was asked to keep them
