"""Read a table or a list of images, without yet deciding what its other columns mean."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from vitlab.data.layouts.image_index import has_image_suffix
from vitlab.data.layouts.names import folded, words
from vitlab.data.notes import listed
from vitlab.errors import VitlabError
from vitlab.storage import delimited
from vitlab.storage.documents import parse_json
from vitlab.storage.text import read_text

MAX_BYTES = 256 * 2**20
_EXAMINED_ROWS = 200
_IMAGE_WORDS = (
    "filename",
    "filepath",
    "filepaths",
    "file",
    "path",
    "image",
    "img",
    "id",
    "name",
)  # best first

Row = tuple[int, list[str]]  # the number of its line, and its cells
Finds = Callable[[str], bool]  # whether a cell names an image that exists


@dataclass(frozen=True)
class ImageTable:
    """A table that has a column of images.

    `columns` holds the cells by column name. Without a header, the names are 1, 2, 3 and so on.
    """

    lines: list[int]
    columns: dict[str, list[str]]
    image_column: str
    has_header: bool


def read_image_table(path: Path, finds: Finds, image_column: str | None) -> ImageTable | None:
    """Return the table in a file, or None if none of its columns names images."""
    text = read_text(path, max_bytes=MAX_BYTES)
    try:
        if path.suffix.lower() in (".jsonl", ".ndjson", ".json"):
            return _table(list(_json_rows(text)), finds, image_column, header_at=0)
        head = "\n".join(text.split("\n", 2 * _EXAMINED_ROWS)[: 2 * _EXAMINED_ROWS])
        delimiter = max((*delimited.DELIMITERS, " "), key=lambda each: _fit(head, each, finds))
        if not _fit(head, delimiter, finds)[0]:
            return None
        return _table(list(_rows(text, delimiter)), finds, image_column)
    except VitlabError as error:
        raise VitlabError(f"{path}: {error}") from error


def _json_rows(text: str) -> Iterator[Row]:
    """Yield the keys as a header row, and then each record's values."""
    if text.lstrip().startswith("["):
        records = list(enumerate(parse_json(text), 1))
    else:
        lines = ((line, content.strip()) for line, content in enumerate(text.split("\n"), 1))
        records = [
            (line, parse_json(content.removesuffix(","), line))
            for line, content in lines
            if content and not content.startswith(("#", "//"))
        ]
    if strays := [line for line, record in records if not isinstance(record, dict)]:
        raise VitlabError(f"line {listed(strays)}: is no JSON object; each row needs one")
    keys = list(dict.fromkeys(key for _, record in records for key in record))
    yield 0, keys
    for line, record in records:
        yield line, ["" if record.get(key) is None else str(record[key]).strip() for key in keys]


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    if delimiter != " ":
        yield from delimited.rows(text, delimiter)
        return
    rows = []
    for line, content in enumerate(text.split("\n"), 1):
        if (parts := content.split()) and not content.startswith("#"):
            end = next((at for at, part in enumerate(parts) if has_image_suffix(part)), 0) + 1
            rows.append((line, [" ".join(parts[:end]), *parts[end:]]))  # a file's name may hold spaces
    is_ragged = len({len(cells) for _, cells in rows}) > 1  # and so may a class's
    yield from ((line, [cells[0], " ".join(cells[1:])] if is_ragged else cells) for line, cells in rows)


def _fit(head: str, delimiter: str, finds: Finds) -> tuple[int, int]:
    """Return how well `delimiter` fits: a score, and the number of rows that name an existing image.

    The score is that number or, if it is 0, whether any cell has an image's suffix.
    """
    rows: list[list[str]] = []
    with suppress(VitlabError):  # a quote is misplaced under a wrong delimiter, or cut off with the head
        rows.extend(cells for _, cells in islice(_rows(head, delimiter), _EXAMINED_ROWS))
    existing = sum(any(map(finds, cells)) for cells in rows)
    return existing or min(1, sum(any(map(has_image_suffix, cells)) for cells in rows)), existing


def _table(
    rows: list[Row], finds: Finds, wanted: str | None, header_at: int | None = None
) -> ImageTable | None:
    def names_image(row: Row) -> bool:
        return any(finds(cell) or has_image_suffix(cell) for cell in row[1]) and not _is_header(row[1], finds)

    first = next((at for at, row in enumerate(rows[:_EXAMINED_ROWS]) if names_image(row)), None)
    if first is None:
        return None
    if header_at is None:
        header_at = _header_position(rows, first, finds)
    if header_at is None:
        first = next(at for at, row in enumerate(rows) if at == first or _is_as_wide(row[1], rows[first][1]))
    header = None if header_at is None else rows[header_at][1]
    body = [
        row
        for row in rows[first if header_at is None else header_at + 1 :]
        if row[1] != header and not (_is_remark(row[1]) and not finds(row[1][0]))
    ]
    if body[-1][1][0].lower() in ("total", "totals", "sum") and not any(map(has_image_suffix, body[-1][1])):
        body.pop()  # a spreadsheet's footer
    names = _column_names(header) if header else [str(at + 1) for at in range(_width(rows[first][1]))]
    _check_widths(body, len(names))
    columns = {name: [cells[at] for _, cells in body] for at, name in enumerate(names)}
    image = _image_column(columns, finds, wanted)
    return ImageTable([line for line, _ in body], columns, image, header is not None) if image else None


def _width(cells: list[str]) -> int:
    return max((at + 1 for at, cell in enumerate(cells) if cell), default=0)


def _is_remark(cells: list[str]) -> bool:
    return cells[0].startswith("#") and not any(cells[1:])


def _is_header(cells: list[str], finds: Finds) -> bool:
    """Return whether a cell has a usual name of an image column.

    A one-hot header may hold numbers that name files, so it is recognised by that name.
    """
    is_named = any(_name_rank(cell) and cell[-1].isalpha() and not finds(cell) for cell in cells)
    return is_named and not any(map(has_image_suffix, cells))


def _header_position(rows: list[Row], first: int, finds: Finds) -> int | None:
    """Return the header's position among the rows above the first image, if there is one.

    The other rows there may be titles, or name missing images.
    """
    wide = [at for at in range(first) if _is_as_wide(rows[at][1], rows[first][1])]
    if named := [at for at in wide if _is_header(rows[at][1], finds)]:
        return named[-1]
    values = {cell for _, cells in rows[first:] for cell in cells if cell}
    return next((at for at in reversed(wide) if values.isdisjoint(rows[at][1])), None)


def _is_as_wide(cells: list[str], model: list[str]) -> bool:
    """Return whether a row has as many cells as `model`, apart from an index column's blank name."""
    return sum(map(bool, cells)) >= max(min(2, _width(model)), _width(model) - 1)


def _column_names(header: list[str]) -> list[str]:
    names = [cell or f"unnamed {at + 1}" for at, cell in enumerate(header[: _width(header)])]
    if twice := [name for at, name in enumerate(names) if name in names[:at]]:
        raise VitlabError(f"the column {twice[0]!r} appears twice")
    return names


def _check_widths(body: list[Row], width: int) -> None:
    if short := {line: cells for line, cells in body if len(cells) < width}:
        first = " ".join(next(iter(short.values())))[:60]
        raise VitlabError(f"line {listed(list(short))}: has fewer than the table's {width} cells: {first!r}")
    if long := [line for line, cells in body if any(cells[width:])]:
        raise VitlabError(
            f"line {listed(long)}: has more than the table's {width} cells; quote those with a delimiter"
        )


def _name_rank(name: str) -> int:
    """Return how usual `name` is for the image column: higher is more usual, and 0 is any other name."""
    found = [at for at, word in enumerate(_IMAGE_WORDS) if word in words(name)]
    return len(_IMAGE_WORDS) - found[0] if found else 0


def column_named(columns: dict[str, list[str]], name: str) -> str | None:
    return next((column for column in columns if folded(column) == folded(name)), None)


def _image_column(columns: dict[str, list[str]], finds: Finds, wanted: str | None) -> str | None:
    """Return the column with the most distinct images.

    Row numbers can name files too, so its name breaks ties.
    """
    if wanted and (named := column_named(columns, wanted)):
        return named
    heads = {name: set(cells[:_EXAMINED_ROWS]) for name, cells in columns.items()}
    counts = {
        name: sum(finds(cell) or has_image_suffix(cell) for cell in head) for name, head in heads.items()
    }
    ranks = {
        name: (any(map(finds, heads[name])), any(map(has_image_suffix, heads[name])), _name_rank(name))
        for name, count in counts.items()
        if count >= 0.9 * max(counts.values()) and 2 * count >= len(heads[name])
    }
    best = [name for name, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) > 1:
        raise VitlabError(
            f"the columns {listed(best)} all name images; choose with dataset.image_column=NAME"
        )
    return best[0] if best else None
