"""Schemas of the `supernet`, `proxy` and `benchmark` groups."""

import json
from dataclasses import replace
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from vitlab.benchmarks.published import BUNDLED, PUBLISHED
from vitlab.config.fields import Count, Index, PositiveCount, Section
from vitlab.config.instantiation import TARGET, instantiate, nested_targets
from vitlab.config.running import ScoringPrecision
from vitlab.errors import VitlabError, unknown_name
from vitlab.proxies.baselines.catalogue import BASELINES, Baseline, Combination, Inputs, Variant
from vitlab.proxies.closed_form import ProxyDefinition, closed_form
from vitlab.proxies.feature_proxy import MEASURES, FeatureProxy
from vitlab.proxies.features import parse_features
from vitlab.proxies.probe import RidgeProbe
from vitlab.proxies.recommended import Recommended
from vitlab.spaces.space import Space
from vitlab.spaces.space_fields import parse_space
from vitlab.storage.places import located
from vitlab.training.fields import PositiveInt

MAX_INPUTS = 1024


class SupernetConfig(Section):
    """Besides these keys it may hold those of a space, or `_target_` and its arguments."""

    model_config = ConfigDict(extra="allow")

    name: str = "custom"
    path: str | None = None
    fallback: str | None = None
    checkpoint: str | None = None
    qkv_order: Literal["auto", "interleaved", "plain"] = "auto"

    @model_validator(mode="before")
    @classmethod
    def _target_replaces_auto(cls, values: Any) -> Any:
        is_added = isinstance(values, dict) and TARGET in values and values.get("name") == "auto"
        return values | {"name": "custom"} if is_added else values

    @property
    def stated_space(self) -> Space | None:
        if TARGET in (values := self.model_extra or {}):
            return instantiate("supernet", values, Space, name=self.name)
        if self.name not in ("auto", "file"):
            with located("supernet"):
                return parse_space(values, default_name=self.name)
        for key in values:
            raise VitlabError(
                f"unknown key 'supernet.{key}' with supernet={self.name}; "
                f"valid choices: {', '.join(type(self).model_fields)}"
            )
        return None

    @model_validator(mode="after")
    def _check(self) -> Self:
        _ = self.stated_space
        return self


class ProxyConfig(Section):
    """A baseline ignores the feature proxies' keys that an experiment sets. null is a key's default."""

    name: str
    auto: bool = False  # whether the task may choose another ranker; a stored run without it keeps its own
    features: str | list[str] = "mhsa_out+m1+m2"
    axis: str = "token"
    u: Any = 1  # FeatureProxy checks the values that define it
    estimator: str = "softmax"
    engine: Literal["forward", "closed_form"] = "forward"
    num_inputs: PositiveInt = Field(1, le=MAX_INPUTS)
    sample_index: Index | Literal["random"] = 0
    noise: float = Field(0.0, ge=0)
    batch_size: PositiveInt | None = None
    precision: ScoringPrecision = "32-true"
    cache: bool = True
    variant: Variant | None = None
    function: str | None = None  # this and the next two describe a user's own proxy
    inputs: Inputs = "images"
    combine: Combination = "sum"
    images: int | None = Field(None, ge=4, le=20_000)  # that the probe reads
    custom: dict[str, Any] | None = None  # a `_target_`, with the keys that are none of the above

    @model_validator(mode="before")
    @classmethod
    def _tidied(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        known = {k: value for k, value in values.items() if value is not None and k in cls.model_fields}
        others = {k: value for k, value in values.items() if k not in cls.model_fields}
        if TARGET not in others:
            return known | others
        if "function" in known:
            raise VitlabError(f"proxy.function and proxy.{TARGET} each name a proxy; give only one")
        return {"name": others[TARGET], **known, "function": others[TARGET], "custom": others}

    @property
    def offered(self) -> dict[str, Any]:
        """Return the stated keys that a `_target_` gets too, if it has parameters of their names."""
        return self.model_dump(exclude_unset=True, exclude={"auto", "cache", "function", "custom"})

    @property
    def definition(self) -> ProxyDefinition:
        if self.function is not None:
            own = Baseline(self.name, self.function, self.inputs, self.combine, variant=self.variant)
            if self.custom is None:
                return own
            arguments = json.dumps(self.offered | self.custom, sort_keys=True)
            return replace(own, arguments=arguments, targets=tuple(nested_targets(self.custom)))
        if known := BASELINES.get(self.name):
            if isinstance(known, Baseline) and known.variant and self.variant:
                return replace(known, variant=self.variant)
            return known
        if self.name == "recommended":
            return Recommended()
        if self.name == "probe":
            return RidgeProbe(self.images)
        if self.name not in MEASURES:
            choices = [*MEASURES, "recommended", "probe", *BASELINES]
            raise VitlabError(
                unknown_name("proxy.name", self.name, choices) + f"; or give proxy.function or proxy.{TARGET}"
            )
        features = self.features if isinstance(self.features, str) else "+".join(self.features)
        with located("proxy.features"):
            parse_features(features)
        return FeatureProxy(self.name, features, self.axis, self.u, self.estimator)

    @model_validator(mode="after")
    def _check(self) -> Self:
        definition = self.definition
        if self.engine == "closed_form" and not isinstance(definition, Recommended):
            closed_form(definition)
        if self.variant and not getattr(definition, "variant", None):
            raise VitlabError(
                f"proxy.variant: {self.name} has only one; dss, dss_plus and autoprox_a have two"
            )
        if isinstance(definition, Baseline) and self.num_inputs < definition.fewest_inputs:
            raise VitlabError(f"proxy.num_inputs: {definition} needs {definition.fewest_inputs} or more")
        if isinstance(definition, Baseline) and self.sample_index != 0:
            raise VitlabError(
                f"proxy.sample_index is for the feature proxies; {definition} reads a whole batch"
            )
        if self.sample_index == "random" and self.num_inputs < 2:
            raise VitlabError(
                "proxy.sample_index=random picks among proxy.num_inputs images; set that to 2 or more"
            )
        if self.sample_index != "random" and self.sample_index >= MAX_INPUTS:
            raise VitlabError(
                f"proxy.sample_index is out of range; valid choices: 0 to {MAX_INPUTS - 1}, random"
            )
        return self


class Selection(Section):
    """Which architectures of a table or a space are ranked."""

    limit: PositiveCount | None = Field(None, le=10_000_000)
    min_params: Count | None = None
    max_params: Count | None = None


class BenchmarkConfig(Selection):
    name: str
    path: str | None = None
    target: str | None = None
    fallback: Selection | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.name not in (names := [*PUBLISHED, *BUNDLED, "file", "none"]):
            raise VitlabError(unknown_name("benchmark.name", self.name, names))
        if self.name == "file" and not self.path:
            raise VitlabError("benchmark.path is missing; benchmark=file needs the path of a table")
        if self.name == "none" and (self.path or self.target):
            raise VitlabError(
                "benchmark=none reads no table, so it takes no path or target; use benchmark=file"
            )
        return self
