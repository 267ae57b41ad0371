"""The rows of CSV and TSV text."""

import csv
import re
from collections.abc import Iterator

from vitlab.errors import VitlabError

DELIMITERS = ",;\t|"


def rows(text: str, delimiter: str, first_line: int = 1) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the stripped cells of each row that is not empty."""
    # Only strict mode notices an unclosed quote, but it also refuses spaces after a closing one.
    padding = re.compile(rf'(?<!")" ++(?={re.escape(delimiter)}|$)')
    lines = (padding.sub('"', line[0]) for line in re.finditer(r".*\n|.+", text))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = first_line
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield line, cells
            line = first_line + reader.line_num
    except csv.Error as error:
        raise VitlabError(f"line {line}: a quote is unclosed or misplaced ({error})") from error
