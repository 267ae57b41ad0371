"""Schema of the `classify` group."""

from pydantic import Field

from vitlab.config.fields import Index, Section
from vitlab.training.fields import PositiveInt

MAX_PICTURES = 5000  # the page holds them all


class ClassifyConfig(Section):
    top: PositiveInt = 3
    pictures: Index = Field(200, le=MAX_PICTURES)
    features: bool = False
    explain: Index = Field(0, le=MAX_PICTURES)
    batch_size: PositiveInt = 64
