"""What a calibration measured of each arm."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from vitlab.calibration.arms import RIVAL_RECIPES, Arm
from vitlab.calibration.shipping import Entry, best_of
from vitlab.training.classifier import Epoch
from vitlab.training.evaluation import Accuracy


class Outcome(NamedTuple):
    accuracy: Accuracy  # on the images of the verdict
    validation: Accuracy | None
    history: Sequence[Epoch]
    params: int
    macs: int
    is_reused: bool


Outcomes = Mapping[Arm, Outcome]  # without the arms that diverged


def validation_entries(outcomes: Outcomes) -> dict[Arm, Entry]:
    """Return all that a choice among the arms may know. Without validation images that is nothing."""
    return {
        arm: Entry(found.predictions == found.labels, outcome.macs)
        for arm, outcome in outcomes.items()
        if (found := outcome.validation)
    }


def is_outrun(arm: Arm, outcomes: Outcomes) -> bool:
    """Return whether `arm` is a later stage of a rival recipe that did not lead after the first stage."""
    entries = validation_entries(outcomes)
    firsts = {first: entries[first] for stage in RIVAL_RECIPES if (first := Arm((stage,))) in entries}
    is_later = len(arm.stages) > 1 and arm.stage in RIVAL_RECIPES
    return is_later and bool(firsts) and best_of(firsts).stage != arm.stage
