import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vitlab.errors import VitlabError
from vitlab.storage.delimited import DELIMITERS, rows

cells = st.text('ab" ,;|\t\n猫', max_size=6).map(lambda text: f"x{text}x")


@given(st.lists(st.lists(cells, min_size=1, max_size=3), max_size=3), st.sampled_from(DELIMITERS))
def test_what_csv_writes_comes_back(table, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(table)
    assert [row for _, row in rows(text.getvalue(), delimiter)] == table


def test_rows_have_the_number_of_their_first_line():
    text = 'a, b \n\n , \n"c\nd", "e" \nf,'
    assert list(rows(text, ",")) == [(1, ["a", "b"]), (4, ["c\nd", "e"]), (6, ["f", ""])]


@pytest.mark.parametrize("rest", ['"c,d\ne,f\n', '"c"d,e\n'])
def test_a_bad_quote_is_named_when_its_row_is_reached(rest):
    found = rows("a,b\n\n" + rest, ",")
    assert next(found) == (1, ["a", "b"])
    with pytest.raises(VitlabError, match="line 3: a quote"):
        next(found)
