import pytest

from vitlab.reports.seeds import seed_tables
from vitlab.reports.sweep import SweepJob


def job(seed, rate, top1):
    metrics = None if top1 is None else {"top1": top1, "ece": 1, "top5": None}
    return SweepJob("", ["logger=none", f"seed={seed}", f"recipe.lr={rate}"], metrics, top1 is None)


def test_jobs_that_differ_only_in_their_seed_are_averaged():
    jobs = [job(0, 1, 70), job(1, 1, 72), job(2, 1, 74), job(0, 2, 50), job(1, 2, None), job(2, 2, 52)]
    whole, headline = seed_tables(jobs)
    assert [row[:3] for row in headline.rows] == [("recipe.lr=1", "top1", 3), ("recipe.lr=2", "top1", 2)]
    # t is 4.303 for three values, and 12.706 for two.
    assert headline.rows[0][3:] == pytest.approx(
        (72, 72 - 4.303 * 2 / 3**0.5, 72 + 4.303 * 2 / 3**0.5), abs=1e-3
    )
    assert headline.rows[1][3:] == pytest.approx((51, 38.294, 63.706), abs=1e-3)
    assert {row[1] for row in whole.rows} == {"top1", "ece"}


def test_one_seed_has_no_table():
    assert seed_tables([job(0, 1, 70), job(0, 2, 50)]) is None
