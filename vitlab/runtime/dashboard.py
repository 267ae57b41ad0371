"""A ready layout for a W&B project, saved there as a view."""

import io
import os
from contextlib import redirect_stderr
from typing import Any, NamedTuple

from vitlab.errors import VitlabError
from vitlab.runtime.tracking import has_login

DEFAULT_SERVER = "https://api.wandb.ai"


class Section(NamedTuple):
    """A section of the dashboard, and the logged names that its panels show."""

    bars: tuple[tuple[str, ...], ...] = ()
    curves: tuple[tuple[str, ...], ...] = ()  # the x axis, then the lines
    figures: tuple[str, ...] = ()
    swept: tuple[str, ...] = ()  # config keys, drawn in parallel with the first bar's metric


SECTIONS = {
    "Ranking": Section(
        bars=(("spearman", "spearman/params"), ("regret", "regret/params")),
        figures=("scores",),
        swept=("proxy.name", "proxy.features", "proxy.axis", "proxy.u"),
    ),
    "Search": Section(
        curves=(
            ("search/evaluations", "search/best_score", "search/mean_score"),
            ("search/evaluations", "search/best_params"),
        ),
    ),
    "Training": Section(bars=(("top1",),), curves=(("epoch", "loss"), ("epoch", "val_top1"))),
    "Calibration": Section(
        bars=(("gain", "gain_low", "gain_high"), ("top1/baseline", "top1/all_control", "top1/all")),
        figures=("gains",),
    ),
    "Diagnosis": Section(figures=("per_class", "oracle_shares", "class_relevance", "similarity_last")),
}


def save_dashboard(place: str) -> str:
    """Add the view to the project ENTITY/PROJECT, and return its address. Other views stay as they are."""
    entity, _, project = place.partition("/")
    if not entity or not project or "/" in project:
        raise VitlabError(f"--dashboard needs ENTITY/PROJECT, such as my-team/vitlab, not {place!r}")
    try:
        import wandb_workspaces.workspaces as views
    except ImportError as error:
        raise VitlabError(
            "--dashboard needs W&B's workspace library: pip install wandb-workspaces"
        ) from error
    if not has_login(os.environ.get("WANDB_BASE_URL", DEFAULT_SERVER)):
        raise VitlabError("--dashboard needs a login: run `wandb login`")
    sections = [views.Section(name, _panels(own), is_open=True) for name, own in SECTIONS.items()]
    try:
        with redirect_stderr(io.StringIO()):  # where W&B would print the address too
            return str(views.Workspace(entity, project, name="vitlab", sections=sections).save().url)
    except Exception as error:  # W&B's errors have no common base
        raise VitlabError(f"W&B did not save the view in {place}: {' '.join(str(error).split())}") from error


def _panels(section: Section) -> list[Any]:
    import wandb_workspaces.reports.v2 as panels

    drawn: list[Any] = [panels.BarPlot(metrics=list(metrics)) for metrics in section.bars]
    drawn += [panels.LinePlot(x=x, y=list(lines)) for x, *lines in section.curves]
    drawn += [panels.MediaBrowser(media_keys=[f"figures/{name}"]) for name in section.figures]
    if section.swept:
        axes: list[Any] = [*map(panels.Config, section.swept), panels.SummaryMetric(section.bars[0][0])]
        columns = [panels.ParallelCoordinatesPlotColumn(metric=axis) for axis in axes]
        drawn.append(panels.ParallelCoordinatesPlot(columns=columns))
    return drawn
