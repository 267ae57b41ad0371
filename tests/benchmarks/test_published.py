import json

import pytest

from vitlab.benchmarks.published import PUBLISHED
from vitlab.benchmarks.reading import read_table
from vitlab.storage.download import fetch


@pytest.fixture
def published(data_file, monkeypatch):
    def find(name):
        monkeypatch.setenv("VITLAB_DATA", str(data_file(PUBLISHED[name].relative_path).parents[1]))
        return fetch(PUBLISHED[name])

    return find


@pytest.mark.parametrize("name", ["ood_tiny", "ood_small", "ood_base"])
def test_ood_tables_give_every_row_in_order(published, name):
    table = read_table(path := published(name), None)
    rows = json.loads(path.read_text()).values()
    assert (len(table.archs), table.target, table.notes) == (1001, "clean", ())
    assert list(table.accuracies) == [row["performance"]["Imagenet"]["clean"] for row in rows]
    for arch, row in zip(table.archs, rows, strict=True):
        assert row["net_setting"] == {
            "layer_num": arch.depth,
            "embed_dim": [arch.embed_dim] * arch.depth,
            "num_heads": list(arch.num_heads),
            "mlp_ratio": list(arch.mlp_ratio),
        }


def test_the_tiny_table_has_gaussian_noise(published):
    table = read_table(published("ood_tiny"), "gaussian_noise")
    assert len(table.archs) == 1001
    assert max(table.accuracies) < 70


@pytest.mark.parametrize("family", ["autoformer", "pit"])
def test_vit_bench_tables(data_file, family):
    table = read_table(data_file(f"benchmarks/gt_{family}.pth"), None)
    assert (len(table.archs), table.target, table.notes) == (100, "c100_kd_acc", ())
    assert table.archs[0].family == family
