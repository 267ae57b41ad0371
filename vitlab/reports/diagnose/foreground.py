"""On shapes, whose objects are known: whether token similarity is higher on the object."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vitlab.calibration.diagnosis import ALONE, Findings, Plan
from vitlab.calibration.diagnostics import Pair, covered_pixels, layer_pairs
from vitlab.calibration.foreground import CHANCE, Concentration, answer, auc, concentration, coverage, mean_of
from vitlab.data.shapes import Shapes
from vitlab.models.classifier import Classifier
from vitlab.models.two_pass import Stream
from vitlab.reports.diagnose.charts import Curve, curve_panels
from vitlab.reports.report import Picture, Report
from vitlab.reports.tables import Table

_COLUMNS = (
    *("model", "similarity", "contrast", "contrast_low", "contrast_high"),
    *("auc", "auc_low", "auc_high", "control", "concentrates"),
)
_TITLES = {"last": "with the last layer: S(L, l)", "neighbours": "with the layer before: S(l, l - 1)"}
_FIGURES = {
    "contrast": ("contrast (synthetic)", 0, "the mean similarity on the foreground, minus that around it."),
    "auc": (
        "foreground AUC (synthetic)",
        CHANCE,
        "the chance that a foreground pixel's patch is more similar than a background pixel's. "
        "Dotted: the same maps under another image's mask.",
    ),
}
Measured = Mapping[str, Mapping[str, Concentration]]  # by kind of map, then by role


def foreground_part(plan: Plan, findings: Mapping[str, Findings]) -> Report:
    if not isinstance(images := plan.sample, Shapes):
        return Report("", {})
    masks = torch.from_numpy(np.stack([images.mask(index) for index in range(len(images))]))
    kinds, where = layer_pairs(plan.layers, plan.layers[-1]), plan.in_words(len(images))
    shares = {
        role: _shares(plan.models[role], found.sample["last"], masks) for role, found in findings.items()
    }
    measured = {
        kind: {role: concentration(found.sample[kind], shares[role]) for role, found in findings.items()}
        for kind in kinds
    }
    rows = {kind: list(_rows(measured[kind], pairs)) for kind, pairs in kinds.items()}
    title = f"Similarity on the foreground against the background, on {where}, with 95% intervals"

    # The answer rests on each image's mean over layers, and not on the best of many layers.
    answers = {role: answer(found) for role, found in measured["last"].items()}
    metrics: dict[str, float] = {}
    figures = {}
    for name, style in (("contrast", ".4f"), ("auc", ".3f"), ("control", ".3f")):
        means = {role: getattr(found, name).mean(1) for role, found in measured["last"].items()}
        if ALONE not in means:
            means["change"] = means["after"] - means["before"]
        for role, values in means.items():
            keys = (f"foreground_{name}{end}/{role}" for end in ("", "_low", "_high"))
            metrics |= dict(zip(keys, mean_of(values), strict=True))
        figures[name] = ", ".join(_in_words(role, values, style) for role, values in means.items())
    best = float(auc(shares[plan.swept][:, None], shares[plan.swept]).mean())
    said = ", ".join(
        word if role == ALONE else f"{word} {role} calibration" for role, word in answers.items()
    )
    return Report(
        "",
        metrics,
        tables=[Table(title, _COLUMNS, rows["last"])],
        conclusions=[
            f"S(L, l) on {where}, averaged over layers, with 95% intervals:",
            f"Foreground minus background: {figures['contrast']}.",
            f"AUC: {figures['auc']}. Chance is {CHANCE}, and patches of this size allow {best:.3f}.",
            f"Whether similarity concentrates on the foreground of these synthetic images: {said}.",
        ],
        csv_files={"foreground": Table(title, _COLUMNS, rows["last"] + rows["neighbours"])},
        pictures={f"foreground_{name}": _figure(measured, kinds, name, where) for name in _FIGURES},
        details={"foreground": answers},
    )


def _shares(model: Classifier, maps: Tensor, masks: Tensor) -> Tensor:
    grid, size = maps.shape[-2:], model.spec.preprocessing.img_size
    covered = covered_pixels(Stream(model.network).layout, grid, size)
    return coverage(masks, grid, np.divide(covered, size).tolist())


def _rows(measured: Mapping[str, Concentration], pairs: Sequence[Pair]) -> Iterator[tuple[Any, ...]]:
    for role, found in measured.items():
        for place, pair in enumerate(pairs):
            own = Concentration(*(values[:, [place]] for values in found))
            means = *mean_of(own.contrast[:, 0]), *mean_of(own.auc[:, 0]), float(own.control.mean())
            yield role, "S({}, {})".format(*pair), *means, answer(own)


def _in_words(role: str, values: Tensor, style: str) -> str:
    style = f"+{style}" if role == "change" else style
    mean, low, high = (format(value, style) for value in mean_of(values))
    text = f"{mean} ({low} to {high})"
    return text if role == ALONE else f"{role} {text}"


def _figure(measured: Measured, kinds: Mapping[str, Sequence[Pair]], name: str, where: str) -> Picture:
    panels, (axis, level, meaning) = {}, _FIGURES[name]
    for kind, pairs in kinds.items():
        layers, curves = [shallow if kind == "last" else deep for deep, shallow in pairs], []
        for role, found in measured[kind].items():
            means, lows, highs = zip(*map(mean_of, getattr(found, name).T), strict=True)
            control = found.control.mean(0).tolist() if name == "auc" else None
            curves.append(Curve(role, layers, means, (lows, highs), control))
        panels[_TITLES[kind]] = curves
    return curve_panels(panels, "layer l", axis, f"On {where}, with 95% intervals: {meaning}", level)
