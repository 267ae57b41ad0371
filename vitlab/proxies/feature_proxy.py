"""The definition of a feature proxy: which statistic of which features."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from vitlab.errors import VitlabError, unknown_name
from vitlab.proxies.features import SAME_TENSOR, Size, feature_sizes, parse_features
from vitlab.spaces.architecture import Architecture
from vitlab.spaces.shapes import has_blocks

MEASURES = ("entropy", "min_eigen")
AXES = ("token", "embedding")
ESTIMATORS = ("softmax", "abs", "histogram")


class Statistic(NamedTuple):
    """(n/u)·F of one feature, summed over the layers. `kind` is an entropy estimator, or `min_eigen`."""

    feature: str
    axis: str
    kind: str
    u: int

    def __str__(self) -> str:
        return "/".join(map(str, self))


@dataclass(frozen=True)
class FeatureProxy:
    """The variables are a feature's rows on the `token` axis, and its columns on the `embedding` axis."""

    measure: str = "entropy"
    features: str = "mhsa_out+m1+m2"
    axis: str = "token"
    u: int = 1
    estimator: str = "softmax"

    def __post_init__(self) -> None:
        for key, choices in (("measure", MEASURES), ("axis", AXES), ("estimator", ESTIMATORS)):
            if getattr(self, key) not in choices:
                raise VitlabError(unknown_name(f"proxy.{key}", getattr(self, key), choices))
        if type(self.u) is not int or self.u < 1:
            raise VitlabError(
                f"proxy.u={self.u!r} is out of range; it is a whole number from 1 to the number of variables"
            )
        object.__setattr__(self, "features", "+".join(parse_features(self.features)))

    def __str__(self) -> str:
        measure = "minimum eigenvalue" if self.measure == "min_eigen" else "entropy"
        estimator = f" ({self.estimator})" if self.kind in ESTIMATORS[1:] else ""
        return f"{self.axis} {measure}{estimator} of {self.features}, u={self.u}"

    @property
    def kind(self) -> str:
        return self.estimator if self.measure == "entropy" else self.measure

    @property
    def feature_names(self) -> list[str]:
        return self.features.split("+")

    @property
    def statistics(self) -> list[Statistic]:
        """Return the terms whose sum is the score."""
        return [
            Statistic(SAME_TENSOR.get(name, name), self.axis, self.kind, self.u)
            for name in self.feature_names
        ]

    def variables_and_length(self, size: Size) -> Size:
        return size if self.axis == "token" else (size[1], size[0])

    def check(self, archs: Iterable[Architecture]) -> None:
        """Refuse a u above the number of variables of any feature of `archs`."""
        if self.u == 1:
            return
        sizes = {
            (name, size)
            for arch in filter(has_blocks, archs)  # the others show their sizes only as they run
            for name in self.feature_names
            for size in feature_sizes(name, arch)
        }
        fewest, name = min(
            ((self.variables_and_length(size)[0], name) for name, size in sizes), default=(self.u, "")
        )
        check_u(self.u, name, self.axis, fewest)


def check_u(u: int, feature: str, axis: str, variables: int) -> None:
    if u > variables:
        raise VitlabError(
            f"proxy.u={u} is out of range: {feature} has as few as {variables} "
            f"{'tokens' if axis == 'token' else 'channels'}; valid choices: 1 to {variables}"
        )
