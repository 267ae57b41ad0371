from dataclasses import dataclass

import pytest

from experiments.paper_tables.catalogue import FIGURES, figure_lines, table_lines
from experiments.paper_tables.causes import Finding, cause
from experiments.paper_tables.comparison import compare
from experiments.paper_tables.markup import as_latex, as_markdown
from experiments.paper_tables.protocol import Protocol, Rival, Setting, accuracies
from experiments.paper_tables.scoring import score_all
from experiments.paper_tables.stored import with_stored_lines
from tests.e2e.commands import read_scores, run_here
from tests.e2e.miniature import QUIET
from vitlab.errors import VitlabError
from vitlab.proxies.feature_proxy import FeatureProxy
from vitlab.reports.tables import Table, write_csv


@dataclass(frozen=True)
class FewRows(Protocol):
    def rows(self, setting, proxy):
        return list(accuracies(setting.benchmark))[:3]


def test_the_papers_headings_are_understood():
    (line,) = (x for x in table_lines(24) if (x.label[-9:], x.column) == ("min_eigen", "flower_kd_acc"))
    assert line.proxy == FeatureProxy("min_eigen", "qkv+mhsa_out+m1+m2", "embedding", 8)
    assert (line.setting, line.target) == (Setting("vitbench_pit"), "flower_kd_acc")
    assert line.printed == {"spearman": 0.964, "kendall": 0.840}
    assert {(x.setting.seed, x.is_resampled) for x in table_lines(9)} == {(10, True)}
    assert len({x.setting.feed for x in table_lines(14)}) == 3
    assert list(FIGURES) == list(range(9, 21))
    assert {(x.proxy.measure, x.proxy.axis) for x in figure_lines(19)} == {("min_eigen", "embedding")}
    assert len(figure_lines(9)) + len(figure_lines(10)) == 2 * 26


@pytest.mark.parametrize(
    ("proxy", "overrides"),
    [
        (FeatureProxy("min_eigen", "q+m2", u=4), ["proxy=min_eigen", "proxy.features=q+m2", "proxy.u=4"]),
        (Rival("dss_plus", "intended"), ["proxy=dss_plus"]),
        (Rival("autoprox_a", "released"), ["proxy=autoprox_a", "proxy.variant=released"]),
    ],
)
def test_scores_are_those_of_the_command(tmp_path, published, proxy, overrides):
    setting = Setting("ood_tiny", seed=10)
    wanted = [(setting, FeatureProxy()), (setting, proxy)]
    scores = {a.text: s for a, s in score_all(FewRows(), wanted, tmp_path / "cache")[setting, proxy].items()}
    (tmp_path / "archs.txt").write_text("\n".join(scores))
    run_here("arch=archs.txt", "seed=10", *overrides, *QUIET, "hydra.run.dir=run", cwd=tmp_path).succeeded()
    assert scores == pytest.approx(read_scores(tmp_path / "run"), rel=1e-5)


def test_a_line_has_ours_the_papers_the_difference_and_n(tmp_path, published):
    lines = [x for x in table_lines(2) if x.column == "ood_tiny" and x.label in ("SNIP", "m1+m2")]
    perfect = {
        (lines[0].setting, lines[0].proxy): {},
        (lines[1].setting, lines[1].proxy): accuracies("ood_tiny"),
    }
    absent, present = compare("", lines, perfect, Protocol()).rows
    assert absent[2:] == [None, 0.313, None, None, 0.207, None, 0, "not run: needs --images"]
    assert present[2:] == [1, 0.849, 0.151, 1, 0.665, 0.335, 1001, "differs: cause unknown"]


@pytest.mark.parametrize(
    ("column", "ours", "said"),
    [
        ("ood_tiny", Finding(0.60, 1001), ""),
        ("ood_tiny", Finding(0.50, 100), "differs: other rows"),
        ("ood_tiny", Finding(0.50, 1001, other_variant=0.65), "differs: the other variant agrees"),
        ("ood_tiny", Finding(0.50, 1001, other_variant=0.70), "differs: perhaps a third variant"),
        ("ood_tiny", Finding(0.50, 1001, other_variant=0.52), "differs: cause unknown"),
        ("ood_base", Finding(0.10, 72), "differs: other rows"),
        ("ood_base", Finding(0.30, 72), "differs: cause unknown"),
    ],
)
def test_a_cause_is_given_only_where_it_can_account_for_the_gap(column, ours, said):
    (line,) = (x for x in table_lines(2) if (x.column, x.label) == (column, "DSS, released"))
    assert cause(line, ours) == said


def test_text_stays_text():
    table = Table("a_b", ["50% | <i>"], [[r"\input{x} & $y$"]])
    assert r"| 50% \| \<i\> |" in as_markdown(table, "")
    assert r"\textbackslash{}input\{x\} \& \$y\$ \\" in as_latex(table, "")


def test_some_lines_of_a_stored_table_are_replaced(tmp_path):
    columns, path = ["proxy", "setting", "ρ", "n", "note"], tmp_path / "table.csv"
    rows = [["A", "x", -0.5, 100, "a sample, small"], ["A", "y", None, 0, ""], ["B", "x", 0.25, 1001, ""]]
    fresh = Table("", columns, [["A", "y", 0.125, 72, "new"]])
    with pytest.raises(VitlabError, match="updates a stored table"):
        with_stored_lines(fresh, path)
    write_csv(path, Table("", columns, rows))
    assert with_stored_lines(fresh, path).rows == [rows[0], *fresh.rows, rows[2]]
    with pytest.raises(VitlabError, match="other lines"):
        with_stored_lines(Table("", columns, [["C", "x", 0.5, 1, ""]]), path)
