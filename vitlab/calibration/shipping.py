"""Which of a calibration's models becomes its result. Only validation images have a say."""

from collections.abc import Mapping
from typing import NamedTuple

from torch import Tensor

from vitlab.calibration.arms import BASELINE, Arm
from vitlab.calibration.intervals import paired_difference


class Entry(NamedTuple):
    right: Tensor  # bool [validation images]
    macs: int

    @property
    def top1(self) -> float:
        return 100 * int(self.right.sum()) / len(self.right)


class Choice(NamedTuple):
    arm: Arm
    reasons: list[str]  # sentences for the user


def best_of(entries: Mapping[Arm, Entry]) -> Arm:
    """Return the most accurate. Of equals, the cheapest to run, and then the shortest to train."""
    return min(entries, key=lambda arm: (-entries[arm].top1, entries[arm].macs, len(arm.stages)))


def choose(entries: Mapping[Arm, Entry], where: str) -> Choice:
    """Return the best of the cheapest models, unless a dearer one is clearly better.

    `where` names the images, as in `600 validation images`.
    """
    least, best = min(entry.macs for entry in entries.values()), best_of(entries)
    cheap = best_of({arm: entry for arm, entry in entries.items() if entry.macs == least})
    chosen, remarks = cheap, []
    if best != cheap:
        lead = paired_difference(entries[best].right, entries[cheap].right)
        chosen = best if lead.low > 0 else cheap
        remarks.append(
            f"{best.title} is {lead.points:.2f} points ahead of {cheap.title} there, which is "
            f"{'beyond' if chosen == best else 'within'} noise, and costs "
            f"{entries[best].macs / least:.2f} times as much in inference."
        )
    baseline, arms = entries[BASELINE], {arm: entry for arm, entry in entries.items() if arm != BASELINE}
    if chosen != BASELINE:
        reason = f"it has {entries[chosen].top1:.2f}% on {where}, and the baseline {baseline.top1:.2f}%"
    elif not arms:
        reason = "no arm finished its training"
    else:
        runner_up = best_of(arms)
        reason = (
            f"it has {baseline.top1:.2f}% on {where}, and the best of the others "
            f"({runner_up.title}) {arms[runner_up].top1:.2f}%"
        )
    if all(paired_difference(entry.right, baseline.right).high < 0 for entry in arms.values()):
        remarks.append("Training harmed every arm, so its rate is probably too high: lower recipe.lr.")
    return Choice(chosen, [f"Shipped: {chosen.title}; {reason}.", *remarks])
