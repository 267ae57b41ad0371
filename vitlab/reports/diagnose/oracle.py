"""A diagnosis's oracle sweeps. No oracle figure stands without the unmasked one and the label-free ones."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from vitlab.calibration.diagnosis import ALONE, Findings, Plan
from vitlab.calibration.intervals import paired_difference, verdict
from vitlab.calibration.oracle import CHOICES
from vitlab.reports.diagnose.accuracy import class_table, percent, shown_classes
from vitlab.reports.diagnose.charts import Curve, class_bars, curve_panels
from vitlab.reports.report import Picture, Report
from vitlab.reports.tables import Table

_COLUMNS = ("unmasked", *CHOICES)
_LEGEND = ("unmasked", "oracle: the true label's mask", "the predicted class's mask", "each class's own mask")
_AXIS = "agreement with the label (%)"
_LEAK = "The oracle is told each image's label, so its figure is no result of the model."
_MODELS = {ALONE: "the model", "before": "the model before calibration", "after": "the calibrated model"}


def oracle_part(plan: Plan, findings: Mapping[str, Findings]) -> Report:
    found, labels = findings[plan.swept].sample, torch.tensor(plan.sample.labels)
    settings, dim, model = plan.settings, plan.dim, _MODELS[plan.swept]
    unmasked, first = found["prediction"] == labels, slice(settings.layer_images)
    *by_share, chosen = (found["by_share"] == labels[:, None, None]).unbind(1)
    by_layer = [*(found["by_layer"] == labels[:, None, None])[first].unbind(1)[:-1], chosen[first]]
    where, few = plan.in_words(len(labels)), len(labels[first])
    kept = f"top {100 * dim.keep:g}% of dimensions" if dim.rule == "top" else "dimensions above its mean"

    shares = _sweep(
        f"Oracle by kept share, at the last layer of {model}, on {where}",
        "kept %",
        [round(100 * share, 6) for share in settings.shares],
        unmasked,
        by_share,
    )
    layers = _sweep(
        f"Oracle by layer of {model}, keeping each class's {kept}, on {plan.in_words(few)}",
        "layer",
        plan.layers,
        unmasked[first],
        by_layer,
    )
    rights = dict(zip(_COLUMNS, (unmasked, *chosen.T), strict=True))
    overall = {name: percent(right) for name, right in rights.items()}
    classes, setting = class_table(plan, labels, rights), f"keeping each class's {kept} at the last layer"
    names, values = shown_classes(plan, classes)
    caption = f"Oracle by class for {model}, {setting}, on {where}. {_LEAK}"
    counts = {"n/shares": len(labels), "n/layers": few}
    return Report(
        "",
        overall | counts | _metrics(shares, "keep") | _metrics(layers, "layer"),
        tables=[shares, layers],
        conclusions=[
            f"The sweeps are on {model}, with masks from training images. On {where}, {setting}: "
            f"unmasked {overall['unmasked']:.2f}%, oracle {overall['oracle']:.2f}%. {_LEAK}",
            *(
                verdict(
                    f"Without labels, {words} gives {overall[name]:.2f}%",
                    paired_difference(rights[name], unmasked),
                )
                for name, words in zip(_COLUMNS[2:], _LEGEND[2:], strict=True)
            ),
        ],
        csv_files={"oracle_classes": classes, "oracle_shares": shares, "oracle_layers": layers},
        pictures={
            "oracle_classes": class_bars(names, dict(zip(_LEGEND, values, strict=True)), _AXIS, caption),
            "oracle_shares": _figure(shares, "dimensions kept (%)"),
            "oracle_layers": _figure(layers, "masked layer"),
        },
    )


def _sweep(title: str, key: str, steps: Sequence[float], unmasked: Tensor, rights: Sequence[Tensor]) -> Table:
    """Return the table of one sweep.

    Each of `rights` is bool [images, CHOICES], and may lack the last of those.
    """
    rows = [
        (step, percent(unmasked), *map(percent, right.T), None)[: 1 + len(_COLUMNS)]
        for step, right in zip(steps, rights, strict=True)
    ]
    formats = {key: "{:g}".format} | dict.fromkeys(_COLUMNS, "{:.2f}".format)
    return Table(f"{title} (% that agree with the label)", (key, *_COLUMNS), rows, formats)


def _metrics(sweep: Table, key: str) -> dict[str, float]:
    return {
        f"{name}/{key}_{step:g}": value
        for step, *values in sweep.rows
        for name, value in zip(_COLUMNS, values, strict=True)
        if value is not None
    }


def _figure(sweep: Table, axis: str) -> Picture:
    steps, *columns = zip(*sorted(sweep.rows, key=lambda row: row[0]), strict=True)
    curves = [Curve(label, steps, values) for label, values in zip(_LEGEND, columns, strict=True)]
    return curve_panels({"": curves}, axis, _AXIS, f"{sweep.title}. {_LEAK}")
