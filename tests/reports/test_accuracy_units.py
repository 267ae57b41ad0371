"""Differences of accuracy are shown in the table's own unit, be it percent or a fraction."""

from pathlib import Path
from random import Random

import pytest

from vitlab.benchmarks.space_files import load_space
from vitlab.reports.guided import GuidedResult, sheet_report, table_report
from vitlab.reports.proxy import Measurements, Scores, proxy_report
from vitlab.reports.tables import as_text
from vitlab.search.archive import Archive, Trial
from vitlab.spaces.budget import Budget

ARCHS = [load_space("micro").draw(Random(seed)) for seed in range(4)]
PERCENT = [70.0, 71.0, 71.25, 75.0]


def guided(accuracies):
    """A search that has measured the first two rows."""
    archive = Archive(Trial(arch, value, 0) for arch, value in zip(ARCHS[:2], accuracies, strict=False))
    return GuidedResult(archive, Budget(()), {}, "top1", 0.0)


@pytest.mark.parametrize(("scale", "regret", "by_chance"), [(1, "4.00", "1.92"), (0.01, "0.0400", "0.0192")])
def test_the_regret_of_a_guided_search(scale, regret, by_chance):
    # Of the six pairs of rows, three hold the best, two end 3.75 below it, and one 4.
    accuracies = [scale * value for value in PERCENT]
    report = table_report(guided(accuracies), "mine.csv", accuracies)
    assert report.metrics["regret"] == pytest.approx(4 * scale)
    assert report.conclusions[-1] == (
        f"Its top1 is {regret} below the best of the 4 rows. "
        f"As many random choices end {by_chance} below it on average."
    )


@pytest.mark.parametrize(("scale", "top", "regret"), [(1, "71.25", "3.75"), (0.01, "0.7125", "0.0375")])
def test_the_regret_of_a_proxy(scale, top, regret):
    scores = Scores(ARCHS, [1, 2, 4, 3], {}, "a proxy", 0.0, 0)
    report = proxy_report(scores, Measurements(ARCHS, [scale * v for v in PERCENT], "top1"), "mine.csv", 0)
    assert any(f"The top pick's accuracy is {top};" in line for line in report.conclusions)
    assert report.tables[-1].shown_rows()[0][-1] == regret
    assert "points" not in as_text(report.tables[-1])


@pytest.mark.parametrize(("evaluations", "is_final"), [(2, True), (4, False)])
def test_a_sheet_waits_until_enough_is_measured(evaluations, is_final):
    report = sheet_report(guided(PERCENT), Path("sheet.csv"), ARCHS[2:], 2, evaluations)
    assert report.is_final == is_final
    assert len(report.csv_files["proposals"].rows) == (0 if is_final else 2)
