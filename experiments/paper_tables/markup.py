"""A table as Markdown and as LaTeX. Cells stay text in both."""

import re

from vitlab.reports.tables import Table

_LATEX = {character: f"\\{character}" for character in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a line's end it would open an optional argument
    "ρ": r"$\rho$",
    "τ": r"$\tau$",
}


def as_markdown(table: Table, preface: str) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*<>\[\]|$&]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(text.split()))

    lines = [list(map(escaped, line)) for line in (table.columns, *table.shown_rows())]
    lines.insert(1, ["--:" if numeric else "---" for numeric in table.numeric_columns()])
    body = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    return f"# {escaped(table.title)}\n\n{escaped(preface)}\n\n{body}"


def as_latex(table: Table, preface: str) -> str:
    """It needs the packages longtable and booktabs."""

    def escaped(text: str) -> str:
        return "".join(_LATEX.get(character, character) for character in " ".join(text.split()))

    def row(cells: list[str]) -> str:
        return " & ".join(map(escaped, cells)) + r" \\"

    alignment = "".join("r" if numeric else "l" for numeric in table.numeric_columns())
    lines = [
        rf"\begin{{longtable}}{{{alignment}}}",
        rf"\caption{{{escaped(table.title)}. {escaped(preface)}}} \\",
        r"\toprule",
        row(list(table.columns)),
        r"\midrule",
        *map(row, table.shown_rows()),
        r"\bottomrule",
        r"\end{longtable}",
    ]
    return "\n".join(lines) + "\n"
