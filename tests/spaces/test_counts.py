import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vitlab.errors import VitlabError
from vitlab.spaces.counts import parse_count, short_count


@pytest.mark.parametrize(
    "written",
    [6_000_000, 6e6, "6000000", "6_000_000", "6e6", "6E+6", "6M", " 6 m ", "6000k", ".006G", "0.006B"],
)
def test_six_million(written):
    count = parse_count(written)
    assert (count, type(count)) == (6_000_000, int)


@given(st.integers(0, 10**5))
def test_decimals_lose_nothing_to_rounding(thousandths):
    for suffix, factor in (("k", 1), ("M", 10**3), ("G", 10**6), ("T", 10**9)):
        assert parse_count(f"{thousandths / 1000}{suffix}") == thousandths * factor


@pytest.mark.parametrize(
    "written", ["", "M", "six", "6MB", "6,5M", "-1", -1, "1e999", math.nan, None, True, [6]]
)
def test_what_is_no_count(written):
    with pytest.raises(VitlabError, match="6e6 or 6M"):
        parse_count(written)


def test_a_fraction_suggests_millions():
    with pytest.raises(VitlabError, match=r"write 5\.7M"):
        parse_count(5.7)


@pytest.mark.parametrize(
    ("count", "text"), [(0, "0"), (999, "999"), (1000, "1.00 k"), (5_867_944, "5.87 M"), (1.344e9, "1.34 G")]
)
def test_short_counts(count, text):
    assert short_count(count) == text
