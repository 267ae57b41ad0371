import numpy as np
import pytest

from vitlab.reports.diagnose.charts import class_bars
from vitlab.reports.diagnose.maps import MapRow, heat_maps, overlay, relevance_panels

GREY = np.full((4, 4, 3), 0.5)


@pytest.mark.parametrize(
    ("hidden", "shown"), [(0, [[1, 1], [1, 1]]), (0.5, [[0, 1], [0, 1]]), (0.99, [[0, 1], [0, 0]])]
)
def test_weak_patches_stay_bare(hidden, shown):
    coloured = (overlay(GREY, np.array([[0.1, 0.9], [-0.2, 0.4]]), hidden) != GREY).any(-1)
    assert (coloured == np.kron(shown, np.ones((2, 2)))).all()


@pytest.mark.filterwarnings("error")
def test_names_stay_text_and_flat_values_draw():
    names = ["$\\nonsense{$", "猫" * 50]
    pictures = [
        class_bars(names, {"before": [0, 0], "after": [0, 0]}, "", "", [0, 0]),
        heat_maps([MapRow(names, GREY, np.full((1, 2, 2), np.nan))], ["S(2, 1)"], 0, ""),
        relevance_panels({"model": np.zeros((2, 5))}, [(name, 1) for name in names], ""),
    ]
    assert all(picture.png.startswith(b"\x89PNG") for picture in pictures)
