"""Schema of the `calibration` group."""

from pydantic import Field

from vitlab.calibration.settings import Calibration
from vitlab.config.fields import Section


class CalibrationConfig(Calibration, Section):
    ship: str | None = None  # best, or an arm's name; None: the arm that `stages` names
    crop_pct: float | None = Field(None, gt=0, le=1)
    reuse: str | None = Field(None, min_length=1)
