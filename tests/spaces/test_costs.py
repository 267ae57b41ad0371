import json

import pytest

from vitlab.spaces.autoformer.architecture import AutoFormerArch
from vitlab.spaces.costs import count_flops, count_params
from vitlab.spaces.pit.architecture import PitArch
from vitlab.spaces.shapes import block_shapes


@pytest.mark.parametrize("size", ["tiny", "small", "base"])
def test_every_published_row(data_file, size):
    rows = json.loads(data_file(f"benchmarks/1k_Vit_Architecture_from_AutoFM_{size}.json").read_text())
    assert len(rows) == 1001
    for key, row in rows.items():
        genes = row["net_setting"]
        arch = AutoFormerArch(genes["embed_dim"][0], genes["num_heads"], genes["mlp_ratio"])
        assert count_params(arch) == round(row["params"] * 1e6), key
        assert count_flops(arch) == round(row["flops"] * 1e6), key


def test_the_official_autoformer_t():
    arch = AutoFormerArch(192, (*[3] * 10, 4, 3, 3), (3.5, 3.5, 3, 3.5, 3, 3, 4, 4, 3.5, 4, 3.5, 4, 3.5))
    assert count_params(arch) == 5_867_944
    assert count_flops(arch) == 1_344_034_362


def test_the_published_pit():
    arch = PitArch(32, (2, 6, 4), (2, 4, 8), 4)
    assert count_params(arch) == 4_847_272
    sizes = [(shape.tokens, shape.width, shape.attention, shape.hidden) for shape in block_shapes(arch)]
    assert sizes == [(730, 64, 64, 256)] * 2 + [(197, 128, 128, 512)] * 6 + [(50, 256, 256, 1024)] * 4


def test_the_hidden_width_is_rounded_down():
    (shape,) = block_shapes(AutoFormerArch(25, (3,), (3.5,)))
    assert (shape.tokens, shape.attention, shape.hidden) == (197, 192, 87)
