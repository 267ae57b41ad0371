"""The report of feature collapse: how few directions each feature uses, beside noise of its shape."""

from collections.abc import Mapping
from statistics import fmean

import numpy as np
from matplotlib.figure import Figure

from vitlab.proxies.spectra import VARIANCE_KEPT, Spectrum
from vitlab.reports.figures import BLUE, as_picture, label_axes
from vitlab.reports.report import Picture, Report
from vitlab.reports.tables import Table

# By feature and axis: the feature's spectrum, and that of noise. Each feature has both axes, in a row.
Spectra = Mapping[tuple[str, str], tuple[Spectrum, Spectrum]]


def collapse_report(spectra: Spectra, arch: str, is_trained: bool) -> Report:
    shares = [(*key, own.leading_share, noise.leading_share) for key, (own, noise) in spectra.items()]
    points = [
        (*key, index, *map(float, values))
        for key, (own, noise) in spectra.items()
        for index, values in enumerate(zip(own.log_mean, own.log_deviation, noise.log_mean, strict=True), 1)
    ]
    metrics = {f"leading_share/{name}/{axis}": own for name, axis, own, _ in shares}
    metrics |= {f"noise_share/{name}/{axis}": noise for name, axis, _, noise in shares}
    columns = ("feature", "axis", "index", "log_mean", "log_deviation", "noise_log_mean")
    title = f"Directions that hold {VARIANCE_KEPT:.0%} of the variance, as a share of the variables"
    formats = dict.fromkeys(("share", "in noise"), "{:.1%}".format)
    return Report(
        title=f"Feature spectra of {arch}",
        metrics=metrics,
        tables=[Table(title, ("feature", "axis", "share", "in noise"), shares, formats)],
        conclusions=[
            f"On average {fmean(row[2] for row in shares):.0%} of the directions hold {VARIANCE_KEPT:.0%} of "
            "a feature's variance. "
            f"In Gaussian noise of the same shape it takes {fmean(row[3] for row in shares):.0%}."
        ],
        csv_files={"spectra": Table("Spectra", columns, points)},
        pictures={"spectra": _figure(spectra)},
        details={"arch": arch, "trained": is_trained},
    )


def _figure(spectra: Spectra) -> Picture:
    rows = len(spectra) // 2
    figure = Figure(figsize=(9.6, 2.8 * rows), dpi=120, layout="constrained")
    panels = figure.subplots(rows, 2, squeeze=False).ravel()
    for panel, ((feature, axis), (own, noise)) in zip(panels, spectra.items(), strict=True):
        index, mean, deviation = np.arange(1, len(own.log_mean) + 1), own.log_mean, own.log_deviation
        panel.fill_between(index, mean - deviation, mean + deviation, color=BLUE, alpha=0.25, linewidth=0)
        panel.plot(index, mean, color=BLUE, label="the feature")
        panel.plot(index, noise.log_mean, "--", color="grey", label="noise of its shape")
        panel.set_title(f"{feature}, {axis} axis")
        panel.spines[["top", "right"]].set_visible(False)
        label_axes(panel, "index", "ln singular value")
    panels[0].legend(loc="lower left")
    caption = (
        "Singular values of each feature's covariance: their logarithm's mean and deviation over layers."
    )
    return as_picture(figure, caption)
