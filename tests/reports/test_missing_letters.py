"""Figures show a code point for each letter that the font lacks, so matplotlib has nothing to warn of."""

import pytest

from vitlab.reports.figures import as_picture, label_axes, panels


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_label_in_any_script_is_drawn():
    figure, (panel,) = panels(1)
    label_axes(panel, "精度", "ρ")
    assert as_picture(figure, "caption").png
    assert (panel.get_xlabel(), panel.get_ylabel()) == ("<7CBE><5EA6>", "ρ")
