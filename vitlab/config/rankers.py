"""Schemas of the `leaderboard` and `predict` groups."""

from typing import Any, Self

from pydantic import Field, ValidationError, model_validator

from vitlab.config.fields import Count, PositiveCount, Section
from vitlab.config.ranking import ProxyConfig
from vitlab.errors import VitlabError
from vitlab.storage.places import located
from vitlab.training.fields import PositiveInt


class LeaderboardConfig(Section):
    proxies: dict[str, dict[str, Any] | None]  # by label, the keys of the `proxy` group
    limit: PositiveCount | None = None

    @property
    def entrants(self) -> dict[str, ProxyConfig]:
        return {label: _proxy(label, keys) for label, keys in self.proxies.items() if keys is not None}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.entrants:
            raise VitlabError("leaderboard.proxies: every entry is null, so there is nothing to compare")
        return self


def _proxy(label: str, keys: dict[str, Any]) -> ProxyConfig:
    with located(f"leaderboard.proxies.{label}"):
        try:
            return ProxyConfig.model_validate({"name": label} | keys)
        except ValidationError as error:
            first = error.errors()[0]
            raise VitlabError(f"{first['loc'][0]}: {first['msg']}") from error


class PredictConfig(Section):
    labels: PositiveInt = 50
    trials: PositiveInt = Field(20, le=1000)
    sample: PositiveCount | None = Field(None, le=1_000_000)
    min_params: Count | None = None
    max_params: Count | None = None
    use_proxy: bool = False
