"""What all figures are built from."""

import io
from collections.abc import Sequence
from functools import partial

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator

from vitlab.reports.report import Picture

BLUE, ORANGE = "#2b6cb0", "#dd6b20"
NAME_LENGTH = 20


def panels(count: int) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(max(6.4, 4.8 * count), 4), dpi=120, layout="constrained")
    axes = [figure.add_subplot(1, count, index + 1) for index in range(count)]
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)
        panel.set_axisbelow(True)
    return figure, axes


def with_code_points(text: str) -> str:
    """Return `text` with a code point for each letter that matplotlib's font lacks."""
    letters = get_font(findfont(FontProperties())).get_charmap()
    return "".join(
        letter if letter == "\n" or ord(letter) in letters else f"<{ord(letter):X}>" for letter in text
    )


def drawable(name: str) -> str:
    """Return `name` shortened, with a code point for each letter that matplotlib's font lacks."""
    name = with_code_points(name.replace("\n", " "))
    return name if len(name) <= NAME_LENGTH else name[: NAME_LENGTH - 1] + "…"


def label_classes(panel: Axes, names: Sequence[str], places: Sequence[float]) -> None:
    panel.set_xticks(places, list(map(drawable, names)), rotation=45, ha="right", parse_math=False)


def label_axes(panel: Axes, x: str, y: str) -> None:
    panel.set_xlabel(x, parse_math=False)  # a user's column name may hold dollar signs
    panel.set_ylabel(y, parse_math=False)
    panel.locator_params(axis="x", nbins=6)


def whole_ticks(panel: Axes, most: int = 6) -> None:
    panel.xaxis.set_major_locator(MaxNLocator(most, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))


def as_picture(figure: Figure, caption: str) -> Picture:
    return Picture(partial(as_png, figure), caption)


def as_png(figure: Figure) -> bytes:
    png = io.BytesIO()
    for text in figure.findobj(Text):
        if not text.get_text().isascii():  # a user's column name may be in any script
            text.set_text(with_code_points(text.get_text()))
    figure.savefig(png, format="png")
    return png.getvalue()
