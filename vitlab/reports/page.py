"""report.html: one file with no scripts and no outside resources."""

import base64
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

import yaml

from vitlab.reports.report import Gallery, Picture, Report, Tile
from vitlab.reports.tables import Table

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1a202c; background: #fff;
       max-width: 66rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.45rem; } h2 { font-size: 1.1rem; margin-top: 2rem; }
p, li { overflow-wrap: anywhere; margin: .35rem 0; }
.scroll, pre { overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .25rem .7rem; border-bottom: 1px solid #e2e8f0; text-align: left; white-space: nowrap; }
th { border-bottom-color: #718096; } .number { text-align: right; }
figure { margin: 1.5rem 0; } img { max-width: 100%; } figcaption { color: #4a5568; }
.gallery { display: flex; flex-wrap: wrap; gap: 1rem; margin-top: 1rem; font-size: .85rem; }
.gallery figure { margin: 0; min-width: 160px; } .gallery img { max-width: none; display: block; }
.gallery figcaption { width: 0; min-width: 100%; overflow-wrap: anywhere; } .gallery b { color: #1a202c; }
details { margin-top: 1rem; } summary { cursor: pointer; font-weight: 600; }
pre { background: #f7fafc; padding: 1rem; }
"""


def _table(table: Table) -> str:
    kinds = [' class="number"' if numeric else "" for numeric in table.numeric_columns()]

    def row(tag: str, cells: Sequence[str]) -> str:
        pairs = zip(kinds, cells, strict=True)
        return "<tr>" + "".join(f"<{tag}{kind}>{escape(cell)}</{tag}>" for kind, cell in pairs) + "</tr>"

    rows = "\n".join([row("th", table.columns), *(row("td", cells) for cells in table.shown_rows())])
    return f'<h2>{escape(table.title)}</h2>\n<div class="scroll"><table>\n{rows}\n</table></div>'


def _picture(picture: Picture) -> str:
    source, caption = (
        f"data:image/png;base64,{base64.b64encode(picture.png).decode()}",
        escape(picture.caption),
    )
    return f'<figure><img src="{source}" alt="{caption}"><figcaption>{caption}</figcaption></figure>'


def _tile(tile: Tile) -> str:
    first, *rest = map(escape, tile.lines)
    source, caption = base64.b64encode(tile.jpeg).decode(), "<br>".join([f"<b>{first}</b>", *rest])
    image = f'<img src="data:image/jpeg;base64,{source}" alt="{first}">'
    return f"<figure>{image}<figcaption>{caption}</figcaption></figure>"


def _gallery(gallery: Gallery) -> str:
    tiles = "\n".join(map(_tile, gallery.tiles))
    heading = f"<h2>{escape(gallery.title)}</h2>\n<p>{escape(gallery.legend)}</p>"
    return f'{heading}\n<div class="gallery">\n{tiles}\n</div>'


def _folded(title: str, values: Mapping[str, Any]) -> str:
    text = yaml.safe_dump(dict(values), sort_keys=False, allow_unicode=True)
    return f"<details><summary>{escape(title)}</summary><pre>{escape(text)}</pre></details>"


def render_page(report: Report, notes: Sequence[str], appendices: Mapping[str, Mapping[str, Any]]) -> str:
    parts = [
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(report.title)}</title><style>{_STYLE}</style></head><body>",
        f"<h1>{escape(report.title)}</h1>",
        *(f"<p>{escape(line)}</p>" for line in report.conclusions if line != report.title),
        *map(_picture, report.pictures.values()),
        *map(_gallery, report.galleries),
        *map(_table, report.tables),
        *(["<h2>Notes</h2><ul>", *(f"<li>{escape(note)}</li>" for note in notes), "</ul>"] if notes else []),
        *(_folded(title, values) for title, values in appendices.items()),
        "</body></html>\n",
    ]
    return "\n".join(parts)
