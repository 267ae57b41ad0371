"""Every family passes the shared checks, and the checks notice a family's usual faults."""

import random
from dataclasses import dataclass, replace
from random import Random
from typing import ClassVar

import numpy as np
import pytest
from scipy.stats import spearmanr
from torch import nn

import vitlab
from vitlab import FAMILY_CHECKS, Budget, Family, Geometry, GridSpace, Limit, VitlabError, count_macs
from vitlab.search.optimum import optimum, span_within
from vitlab.search.strategies import check_budget
from vitlab.spaces import registry
from vitlab.spaces.space import SharesWeights, largest_geometry, require
from vitlab.spaces.space_fields import parse_space
from vitlab.tasks.inputs.predictors import check_predictable, make_predictor

SMALL = {"img_size": 16, "patch_size": 4, "num_classes": 5}
BY_BLOCK = {"embed_dim": [16, 24], "depth": [1, 3], "num_heads": [1, 2], "mlp_ratio": [2, 3.5], **SMALL}
BY_STAGE = {
    "base_dim": [8, 16],
    "depth": [[1, 2, 1]],
    "num_heads": [[1, 2, 4], [2, 2, 2]],
    "mlp_ratio": [2, 4],
}
BUNDLED = {"autoformer": BY_BLOCK, "vitbench": BY_BLOCK, "pit": BY_STAGE | SMALL}


@dataclass(frozen=True)
class Mlp:
    """It has no optional capability."""

    family: ClassVar[str] = "mlp"
    depth: ClassVar[int] = 1
    width: int
    geometry: Geometry

    text = property(lambda self: f"mlp:{self.width}{self.geometry.suffix}")
    macs = flops = params = property(
        lambda self: (3 * self.geometry.img_size**2 + self.geometry.num_classes) * self.width
    )


def parse(line):
    genes, geometry = vitlab.split_geometry(line)
    return Mlp(int(genes.removeprefix("mlp:")), geometry)


def build(arch):
    inputs, classes = 3 * arch.geometry.img_size**2, arch.geometry.num_classes
    return nn.Sequential(
        nn.Flatten(), nn.Linear(inputs, arch.width, False), nn.Linear(arch.width, classes, False)
    )


class Bare:
    """Only the protocol, with the image size as a gene."""

    name, family, size, geometry = "bare", "mlp", 2 * 99, None
    geometries = Geometry(4, 2, 3), Geometry(8, 2, 3)

    def __contains__(self, arch):
        return arch.family == "mlp" and 1 <= arch.width <= 99 and arch.geometry in self.geometries

    def draw(self, rng):
        return Mlp(rng.randint(1, 99), rng.choice(self.geometries))

    def mutate(self, parent, rates, rng):
        return self.cross(parent, self.draw(rng), rng)

    def cross(self, first, second, rng):
        return replace(first, width=rng.choice([first, second]).width)


@pytest.fixture
def mlp(monkeypatch):
    known = dict(registry.families())
    monkeypatch.setattr(registry, "_registered", lambda: known)
    vitlab.register_family(Family("mlp", parse, build, "mlp:8"))


@pytest.mark.parametrize("check", FAMILY_CHECKS)
@pytest.mark.parametrize("family", BUNDLED)
def test_a_bundled_family(family, check):
    check(parse_space(BUNDLED[family] | {"family": family}))


@pytest.mark.parametrize("check", FAMILY_CHECKS)
@pytest.mark.parametrize(
    "space",
    [Bare(), GridSpace("grid", Mlp, {"width": [2, 4, 8], "geometry": Bare.geometries})],
    ids=["bare", "grid"],
)
def test_a_family_with_several_image_sizes(mlp, space, check):
    check(space)


@pytest.mark.parametrize(
    ("owner", "member", "fault", "message"),
    [
        (Bare, "draw", lambda self, rng: Mlp(random.randint(1, 99), self.geometries[0]), "other randomness"),
        (Bare, "mutate", lambda self, parent, rates, rng: replace(parent, width=100), "is no member"),
        (Bare, "mutate", lambda self, parent, rates, rng: parent, "changes nothing"),
        (Bare, "extremes", lambda self: [Mlp(1, self.geometries[0])], "passes extremes"),
        (Mlp, "text", property(lambda self: f"mlp:{self.width}"), "reads as another"),
        (Mlp, "params", property(lambda self: self.macs + 1), "parameters, and has"),
        (Mlp, "macs", property(lambda self: 2 * self.params), "multiply-accumulates, and has"),
    ],
)
def test_the_checks_notice_a_fault(mlp, monkeypatch, owner, member, fault, message):
    monkeypatch.setattr(owner, member, fault, raising=False)
    with pytest.raises(AssertionError, match=message):
        for check in FAMILY_CHECKS:
            check(Bare())


def test_a_missing_capability_is_one_message(mlp):
    space = Bare()
    with pytest.raises(VitlabError, match=r"search=exact needs .* bare does not"):
        optimum(space, Budget(), count_macs)
    with pytest.raises(VitlabError, match="training needs a space whose members are slices of one supernet"):
        require(space, SharesWeights, "training")
    with pytest.raises(VitlabError, match="mlp gives neither `genes` nor `shapes`"):
        check_predictable([space.draw(Random(0))], "the rows")
    with pytest.raises(VitlabError, match="a sample of bare reaches macs from 51 to 19,305"):
        check_budget(space, Budget((Limit("macs", count_macs, most=50),)))


def test_a_space_that_cannot_be_listed_is_sampled(mlp):
    assert largest_geometry(Bare()) == Geometry(8, 2, 3)
    assert span_within(Bare(), Budget((Limit("macs", count_macs, most=200),)), count_macs) == (51, 195)


def test_the_predictor_learns_named_genes(mlp, monkeypatch):
    genes = property(lambda self: {"width": self.width, "parity": "odd" if self.width % 2 else "even"})
    monkeypatch.setattr(Mlp, "genes", genes, raising=False)
    rng = Random(0)
    archs = [Bare().draw(rng) for _ in range(120)]
    truth = np.array([np.log(arch.width) + 2 * (arch.width % 2) for arch in archs])
    check_predictable(archs, "the rows")
    assert spearmanr(make_predictor(archs).fit(range(20), truth[:20]).mean[20:], truth[20:])[0] > 0.95


@pytest.mark.parametrize(("name", "message"), [("pit", "already a family"), ("My ViT", "in lower case")])
def test_a_taken_or_malformed_name_is_refused(mlp, name, message):
    with pytest.raises(VitlabError, match=message):
        vitlab.register_family(Family(name, parse, build, "mlp:8"))
