from collections import Counter
from dataclasses import replace
from itertools import combinations_with_replacement
from random import Random

import pytest
import yaml

from vitlab.benchmarks.space_files import bundled_spaces, load_space
from vitlab.errors import VitlabError
from vitlab.spaces.architecture import Geometry
from vitlab.spaces.autoformer.architecture import AutoFormerArch, enclosing_arch, is_slice
from vitlab.spaces.pit.architecture import PitArch
from vitlab.spaces.space_fields import parse_space

AUTOFORMER = {"embed_dim": [32, 48], "depth": [1, 3], "num_heads": [1, 2], "mlp_ratio": [2, 3.5]}
PIT = {"base_dim": [8, 16], "depth": [[1, 2, 1]], "num_heads": [[1, 2, 4], [2, 2, 2]], "mlp_ratio": [2, 4]}


def uniform(width, depth, heads, ratio):
    return AutoFormerArch(width, (heads,) * depth, (ratio,) * depth)


@pytest.fixture
def written(tmp_path):
    def write(document):
        (tmp_path / "mine.yaml").write_text(yaml.safe_dump(document))
        return tmp_path / "mine.yaml"

    return write


@pytest.mark.parametrize(
    ("size", "genes", "supernet"),
    [
        ("tiny", [(192, 216, 240), (12, 13, 14), (3, 4), (3.5, 4)], (256, 14, 4, 4)),
        ("small", [(320, 384, 448), (12, 13, 14), (5, 6, 7), (3, 3.5, 4)], (448, 14, 7, 4)),
        ("base", [(528, 576, 624), (14, 15, 16), (8, 9, 10), (3, 3.5, 4)], (640, 16, 10, 4)),
    ],
)
def test_the_bundled_autoformer_spaces(size, genes, supernet):
    space = load_space(f"autoformer_{size}")
    assert [space.embed_dim, space.depth, space.num_heads, space.mlp_ratio] == genes
    assert space.supernet == uniform(*supernet)
    assert space.geometry == Geometry(224, 16, 1000)
    assert space.size == 3 * sum((4 if size == "tiny" else 9) ** depth for depth in genes[1])


def test_the_bundled_pit_space():
    space = load_space("pit")
    assert (space.choices["base_dim"], space.choices["mlp_ratio"]) == ((16, 24, 32, 40), (2, 4, 6, 8))
    assert set(space.choices["num_heads"]) == set(combinations_with_replacement((2, 4, 8), 3))
    depths = " ".join("".join(map(str, triple)) for triple in space.choices["depths"])
    assert depths == "166 184 246 264 266 282 284 346 364 382"
    assert space.geometry == Geometry(224, 16, 1000)
    assert space.size == len(set(space)) == 1600


def test_each_bundled_space_holds_its_own_draws():
    spaces = bundled_spaces()
    assert spaces.keys() >= {"autoformer_tiny", "autoformer_small", "autoformer_base", "pit"}
    for space in spaces.values():
        assert all(space.draw(Random(seed)) in space for seed in range(20))


def test_one_foreign_gene_ends_membership():
    tiny, member = load_space("autoformer_tiny"), uniform(192, 12, 3, 4)
    pits, pit = load_space("pit"), PitArch(32, (2, 6, 4), (2, 4, 8), 4)
    assert member in tiny and pit in pits
    for arch in (
        pit,
        uniform(256, 12, 3, 4),
        uniform(192, 11, 3, 4),
        replace(member, num_heads=(*[3] * 11, 5)),
        replace(member, mlp_ratio=(*[4] * 11, 3)),
        replace(member, geometry=Geometry(num_classes=100)),
    ):
        assert arch not in tiny
    for arch in (
        member,
        replace(pit, base_dim=48),
        replace(pit, depths=(1, 6, 4)),
        replace(pit, num_heads=(1, 4, 8)),
        replace(pit, mlp_ratio=3),
        replace(pit, geometry=Geometry(img_size=32)),
    ):
        assert arch not in pits


@pytest.mark.parametrize(("fields", "size"), [(AUTOFORMER, 2 * (4 + 4**3)), (PIT, 8)])
def test_listing_and_drawing_reach_every_member(fields, size):
    space, rng = parse_space(fields), Random(0)
    assert space.size == len(list(space)) == size
    assert {space.draw(rng) for _ in range(4000)} == set(space)


def test_each_gene_is_drawn_uniformly():
    space, rng = load_space("autoformer_tiny"), Random(0)
    archs = [space.draw(rng) for _ in range(3000)]
    for genes, choices in (
        ([arch.embed_dim for arch in archs], 3),
        ([arch.depth for arch in archs], 3),
        ([arch.blocks[0] for arch in archs], 4),
        ([(arch.num_heads[0], arch.num_heads[-1]) for arch in archs], 4),
    ):
        assert list(Counter(genes).values()) == pytest.approx([3000 / choices] * choices, rel=0.12)


def test_the_enclosing_network():
    archs = [AutoFormerArch(64, (1, 3), (2, 2)), AutoFormerArch(32, (1, 1, 2), (1, 4, 1))]
    assert enclosing_arch(archs) == uniform(64, 3, 3, 4)
    assert all(is_slice(arch, enclosing_arch(archs)) for arch in archs)
    assert not is_slice(*archs) and not is_slice(*archs[::-1])


def test_a_users_file(written):
    geometry = {"img_size": 32, "patch_size": 4, "num_classes": 10}
    space = load_space(written(AUTOFORMER | {"embed_dim": [48, 32, 48], "depth": 2} | geometry))
    assert (space.name, space.embed_dim, space.depth) == ("mine", (32, 48), (2,))
    assert space.supernet == AutoFormerArch(48, (2, 2), (3.5, 3.5), Geometry(32, 4, 10))
    space = load_space(str(written(PIT | {"name": "small_pit"})))
    assert (space.name, space.family, space.size) == ("small_pit", "pit", 8)


def test_autoformers_own_file_format(written):
    choices = {key.upper(): values for key, values in AUTOFORMER.items()}
    supernet = {"EMBED_DIM": 128, "DEPTH": 4, "NUM_HEADS": 2, "MLP_RATIO": 4.0}
    space = load_space(written({"SUPERNET": supernet, "SEARCH_SPACE": choices}))
    assert set(space) == set(parse_space(AUTOFORMER))
    assert space.supernet == uniform(128, 4, 2, 4)


def test_a_geometry_beside_autoformers_blocks_counts(written):
    space = load_space(written({"SEARCH_SPACE": AUTOFORMER, "IMG_SIZE": 64, "num_classes": 10}))
    assert space.geometry == Geometry(64, 16, 10)


def test_quoted_numbers_are_numbers():
    plain = {"embed_dim": [96], "depth": [2, 3], "num_heads": 2, "mlp_ratio": [3.5], "img_size": 64}
    plain["largest"] = {"embed_dim": 128, "depth": 4, "num_heads": 2, "mlp_ratio": 4}
    quoted = yaml.load(yaml.safe_dump(plain), yaml.BaseLoader)
    assert quoted["depth"] == ["2", "3"]
    assert parse_space(quoted) == parse_space(plain)


def test_a_supernet_that_is_too_small_grows():
    space = parse_space(
        AUTOFORMER | {"largest": {"embed_dim": 32, "depth": 3, "num_heads": 2, "mlp_ratio": 4}}
    )
    assert all(is_slice(arch, space.supernet) for arch in space)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([1, 2], "a space is a mapping"),
        (AUTOFORMER | {"format": 2}, "format 2 is unknown"),
        (AUTOFORMER | {"family": "swin"}, "'swin'.*autoformer, vitbench, pit"),
        (AUTOFORMER | {"num_head": [1]}, "did you mean num_heads"),
        (AUTOFORMER | {"depth": []}, "depth: .*at least 1 item"),
        ({"embed_dim": [32]}, "depth: Field required"),
        (AUTOFORMER | {"embed_dim": [32, 0]}, "embed_dim must be a whole number"),
        (AUTOFORMER | {"num_heads": [1.5]}, "num_heads: .*integer"),
        (AUTOFORMER | {"depth": ["deep"]}, "depth must be a number, not 'deep'"),
        (AUTOFORMER | {"mlp_ratio": [-1]}, "mlp_ratio must be a number above 0"),
        (AUTOFORMER | {"mlp_ratio": [0.01, 4]}, "without channels"),
        (AUTOFORMER | {"img_size": 8}, "patch_size"),
        (AUTOFORMER | {"largest": {"embed_dim": 64}}, "largest.depth: Field required"),
        (AUTOFORMER | {"depth": [0, 3]}, "depth: .*greater than or equal to 1"),
        (AUTOFORMER | {"checkpoint": "a.pth"}, "give supernet.checkpoint"),
        ({"SEARCH_SPACE": None}, "SEARCH_SPACE must hold"),
        ({"RETRAIN": {"DEPTH": 12}}, "one architecture"),
        (PIT | {"depth": [1, 2, 1]}, "depth: .*list triples"),
        (PIT | {"depth": [[1, 2]]}, "3 stages"),
        (PIT | {"num_heads": [[2, 3, 4]]}, "multiple of the one before"),
        (PIT | {"largest": {}}, "unknown key 'largest'"),
        (PIT | {"base_dim": list(range(1, 1001)), "mlp_ratio": list(range(1, 61))}, "120,000 architectures"),
    ],
)
def test_an_error_names_the_file_and_the_cause(written, document, message):
    path = written(document)
    with pytest.raises(VitlabError, match=message) as refusal:
        load_space(path)
    assert str(refusal.value).startswith(str(path))


def test_an_unknown_name_and_a_missing_file(tmp_path):
    with pytest.raises(VitlabError, match=r"did you mean autoformer_tiny.*pit"):
        load_space("autoformer_tini")
    with pytest.raises(VitlabError, match=r"absent\.yaml"):
        load_space(tmp_path / "absent.yaml")
