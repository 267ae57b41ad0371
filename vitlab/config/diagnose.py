"""Schema of the `diagnose` group."""

from pydantic import Field

from vitlab.calibration.settings import DiagnosisSettings
from vitlab.config.fields import Section


class DiagnoseConfig(DiagnosisSettings, Section):
    before: str | None = Field(None, pattern=r"\S")
