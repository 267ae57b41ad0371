"""Figures 9 to 20: ρ by feature, ours beside the paper's."""

import math

from vitlab.reports.figures import as_picture, panels
from vitlab.reports.tables import Table


def comparison_png(table: Table) -> bytes:
    figure, axes = panels(2)
    figure.suptitle(table.title)
    axes[1].sharey(axes[0])
    axes[1].sharex(axes[0])
    for panel, column, title in zip(axes, ("ρ", "ρ, paper"), ("vitlab", "The paper"), strict=True):
        index = table.columns.index(column)
        for setting in dict.fromkeys(row[1] for row in table.rows):
            points = {
                row[0]: math.nan if row[index] is None else row[index]
                for row in table.rows
                if row[1] == setting
            }
            panel.plot(list(points), list(points.values()), "o-", markersize=4, linewidth=1, label=setting)
        panel.set_title(title)
        panel.tick_params(axis="x", labelrotation=90, labelsize=7)
    axes[0].set_ylabel("Spearman ρ")
    axes[0].legend(fontsize=8)
    return as_picture(figure, table.title).png
