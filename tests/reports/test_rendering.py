import math
import re

import pytest

from tests.e2e.commands import read_rows
from vitlab.reports.page import render_page
from vitlab.reports.report import Picture, Report, Series
from vitlab.reports.scatter import scatter_panels
from vitlab.reports.tables import Table, as_text, write_csv

MARKUP = '"><script>&'


def test_text_is_aligned_left_and_numbers_right():
    table = Table("Title", ("name", "value"), [("a", 1200), ("longer", 0.5), ("c", None)], blank="n/a")
    assert as_text(table).splitlines() == [
        "Title",
        "  name    value",
        "  ------  -----",
        "  a       1,200",
        "  longer  0.500",
        "  c         n/a",
    ]


@pytest.mark.parametrize(
    ("cell", "read"),
    [
        ('a,"b"\nc 数', 'a,"b"\nc 数'),
        ("=1+1", "'=1+1"),
        ("@a", "'@a"),
        (-0.1 - 0.2, "-0.30000000000000004"),
        (math.nan, ""),
        (None, ""),
    ],
)
def test_csv_cells(tmp_path, cell, read):
    write_csv(tmp_path / "table.csv", Table("", ("a,b", "c"), [(cell, 1)]))
    assert read_rows(tmp_path / "table.csv") == [{"a,b": read, "c": "1"}]


def test_the_page_escapes_everything_and_needs_no_other_file():
    table, picture = Table(MARKUP, [MARKUP], [[MARKUP]]), Picture(lambda: b"png", MARKUP)
    report = Report(MARKUP, {}, [table], [f"{MARKUP}."], pictures={"plot": picture})
    page = render_page(report, [MARKUP], {MARKUP: {"key": MARKUP}})
    assert "<script" not in page
    assert page.count("&quot;&gt;&lt;script&gt;&amp;") == 11
    assert re.findall(r'(?:src|href)="([^"]*)"', page) == ["data:image/png;base64,cG5n"]


def test_the_page_does_not_repeat_its_title():
    page = render_page(Report("Title", {}, conclusions=["Title", "More"]), [], {})
    assert re.findall("<p>(.*)</p>", page) == ["More"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("label", ["准确率", r"$\nonsense$"])
def test_a_plot_takes_any_label_quietly(label):
    picture = scatter_panels([Series("x", [1, math.nan])], Series(label, [1, 2]), ["title"], "caption")
    assert picture.png.startswith(b"\x89PNG")
