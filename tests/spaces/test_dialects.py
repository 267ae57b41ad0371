import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.spaces.architectures import architectures, autoformers, pits
from vitlab.benchmarks.architecture_files import read_architecture
from vitlab.benchmarks.space_files import load_space
from vitlab.errors import VitlabError
from vitlab.spaces.architecture import IMAGENET, Geometry
from vitlab.spaces.autoformer.architecture import AutoFormerArch
from vitlab.spaces.dialects import parse_architecture, recognise, to_mapping

ARCH = AutoFormerArch(192, (3, 4), (3.5, 4))
OWN = {"embed_dim": 192, "num_heads": [3, 4], "mlp_ratio": [3.5, 4]}
PIT = {"base_dim": 32, "depth": [2, 6, 4], "num_heads": [2, 4, 8], "mlp_ratio": 4}
NNI = {"embed_dim": 192, "num_head_0": 3, "num_head_1": 4, "mlp_ratio_0": 3.5, "mlp_ratio_1": 4}


@given(architectures)
def test_own_forms_round_trip(arch):
    assert recognise(arch.text) == (arch, "canonical line")
    assert recognise(to_mapping(arch)) == (arch, "vitlab mapping")


@given(autoformers(st.just(IMAGENET)))
def test_autoformer_forms_round_trip(arch):
    width, depth, heads, ratios = arch.embed_dim, arch.depth, list(arch.num_heads), list(arch.mlp_ratio)
    lists = {"num_heads": heads, "mlp_ratio": ratios}
    logged = (depth, *ratios, *heads, width)
    padded = {f"num_head_{i}": value for i, value in enumerate([*heads, 9])}
    padded |= {f"mlp_ratio_{i}": value for i, value in enumerate([*ratios, 9])}
    retrain = {"DEPTH": depth, "EMBED_DIM": width, "NUM_HEADS": heads, "MLP_RATIO": ratios}
    for value, form in [
        (list(logged), "AutoFormer log tuple"),
        (str(logged), "AutoFormer log tuple"),
        (f"[12:00:01] No.1 {logged} Top-1 val acc = 75.3 (1, 2)", "AutoFormer log tuple"),
        ({"SUPERNET": {"DEPTH": 99}, "RETRAIN": retrain}, "AutoFormer RETRAIN block"),
        ({"layer_num": depth, "embed_dim": [width] * depth, **lists}, "OoD-ViT-NAS mapping"),
        ({"embed_dim": width, "depth": depth, **padded}, "NNI mapping"),
        ({"hidden_dim": width, "depth": depth, **lists}, "ViT-Bench AutoFormer mapping"),
    ]:
        assert recognise(value) == (arch, form)


@given(pits(st.just(IMAGENET)))
def test_pit_forms_round_trip(arch):
    genes = {"depth": list(arch.depths), "num_heads": list(arch.num_heads)}
    bench = {"base_dim": arch.base_dim, "mlp_ratio": arch.mlp_ratio, **genes}
    retrain = {"PATCH_SIZE": [16], "MLP_RATIO": [arch.mlp_ratio], "BASE_DIM": [arch.base_dim] * 3, **genes}
    assert recognise(bench) == (arch, "ViT-Bench PiT mapping")
    assert recognise({"RETRAIN": retrain}) == (arch, "TF-TAS PiT RETRAIN block")


@pytest.mark.parametrize(
    "ratios",
    ["[3.5, 4]", "3.5 4", "3.5-4.0", "3.5,4", "(3.5, 4,)", "[3.5 4. ]", "3,5 4", "[3,5; 4,0]", "3,5-4"],
)
def test_lists_as_text(ratios):
    assert parse_architecture({"Embed Dim": "192.0", "NUM_HEADS": "3,4", "mlpRatio": ratios}) == ARCH


@pytest.mark.parametrize(
    "value",
    [
        " AutoFormer:D192:H3-4:R3.50-4.0\n",
        "(2, np.float64(3.5), np.float64(4.0), np.int64(3), 4, 192)",
        OWN | {"name": "mine", "batch_size": 64, "space": "autoformer_tiny", "supernet": "tiny"},
        OWN | {"arch": "my net"},
        {"arch": OWN, "accuracy": 75},
    ],
)
def test_harmless_differences(value):
    assert parse_architecture(value) == ARCH


def test_single_numbers_apply_to_every_block():
    arch = parse_architecture({"embed_dim": 192, "depth": 3, "num_heads": 3, "mlp_ratio": "3,5"})
    assert arch == AutoFormerArch(192, (3, 3, 3), (3.5, 3.5, 3.5))


def test_a_geometry_beside_the_block_counts():
    assert parse_architecture({"RETRAIN": OWN, "NUM_CLASSES": 10}).geometry == Geometry(num_classes=10)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (OWN | {"depth": 1}, "depth is 1, but num_heads lists 2"),
        (OWN | {"mlp_ratio": [4]}, "num_heads has 2 entries and mlp_ratio 1"),
        (OWN | {"embed_dim": [192, 216]}, "same throughout"),
        (OWN | {"embed_dim": [192] * 3}, "embed_dim has 3 entries"),
        (OWN | {"embed_dim": 10**400}, "must be a number"),
        (OWN | {"hidden_dim": 216}, "mean the same but differ"),
        (OWN | {"num_heads": [3, True]}, "not True"),
        (OWN | {"num_heads": "3, -4"}, "num_heads must be numbers"),
        (OWN | {"num_heads": 3, "mlp_ratio": 4}, "add depth"),
        (OWN | {"num_clases": 10}, "did you mean num_classes"),
        (OWN | {"num_classes": "1,000"}, "may mean 1 or 1000"),
        (OWN | {"space": "pit"}, "embed_dim belongs to autoformer"),
        (OWN | {"space": "swin"}, "valid choices: autoformer, pit"),
        (OWN | {"base_dim": 32}, "has both"),
        (OWN | {"format": 2}, "update vitlab"),
        (OWN | {"arch": "autoformer:d216:h3-4:r3.5-4"}, "different architectures"),
        (OWN | {"family": "autoformer"}, "is a search space"),
        ({"SEARCH_SPACE": OWN, "SUPERNET": OWN}, "is a search space.*no RETRAIN"),
        ({"RETRAIN": {"EMBED_DIM": 192}}, "RETRAIN: .*no value for num_heads or mlp_ratio"),
        (NNI, "no depth"),
        (NNI | {"depth": 3}, "num_heads_2 is missing"),
        (PIT | {"base_dim": [32, 32, 40]}, "same throughout"),
        (PIT | {"mlp_ratio": [2, 4, 4]}, "one mlp_ratio"),
        (PIT | {"mlp_ratio": 3, 5: None}, "decimals with a point"),
        ("(3, 3.5, 4, 3, 4, 192)", "has 8 entries, not 6"),
        ("autoformer:d192:h3--4:r4-4", "is not of the form"),
        ("autoformer:d192:h3-999:r4-4", "num_heads must be a whole number from 1 to 256"),
        (f"autoformer:d{10**400}:h3:r4", "embed_dim must be a whole number"),
        (f"autoformer:d192:h3:r4:i{10**400}:p16:c10", "img_size must be a whole number"),
        ("(2, 3.5, 4, 3, 4.5, 192)", "num_heads must be a whole number"),
        (PIT | {"depth": "2 6.5 4"}, "depth must be a whole number"),
        (OWN | {"patch_size": [16.5]}, "patch_size must be a whole number"),
        ("autoformer:d192:h3-4", "is not of the form"),
        ("pit:b32:l2-6-4:h2-4-8:r4-4", "mlp_ratio must be a number"),
        (None, "not an architecture"),
    ],
)
def test_contradictions_and_slips_are_refused(value, cause):
    with pytest.raises(VitlabError, match=cause):
        parse_architecture(value)


anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("0123456789.,-[] e", max_size=6),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(list(OWN)), inner, max_size=3)
    ),
    max_leaves=4,
)


@given(st.sampled_from([OWN, PIT, NNI | {"depth": 2}]), anything)
def test_no_value_gives_another_kind_of_error(valid, value):
    for key in [*valid, "depth", "format", "space", "img_size", "arch", "RETRAIN"]:
        try:
            parse_architecture(valid | {key: value})
        except VitlabError:
            continue


S3 = {
    "EMBED_DIM": [96, 192],
    "DEPTHS": [2, 1],
    "NUM_HEADS": [[3, 3], [6]],
    "MLP_RATIO": [[4.0, 4.0], [4.0]],
    "WINDOW_SIZE": [[7, 7], [14]],
}


@pytest.mark.parametrize(
    "mapping",
    [
        S3,
        {"RETRAIN": S3},
        {"MODEL": {"TYPE": "swin", "SWIN": {"EMBED_DIM": 96, "DEPTHS": [2, 2], "WINDOW_SIZE": 7}}},
    ],
)
def test_a_family_that_vitlab_lacks_is_called_that(mapping, tmp_path):
    (file := tmp_path / "s3.json").write_text(json.dumps(mapping))
    for read, source in [(parse_architecture, mapping), (read_architecture, file), (load_space, file)]:
        with pytest.raises(VitlabError, match=r"staged architecture.*S3.*no such family; it has autoformer"):
            read(source)
