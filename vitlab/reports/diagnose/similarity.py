"""A diagnosis's heat maps of token similarity."""

from collections.abc import Mapping

import numpy as np

from vitlab.calibration.diagnosis import ALONE, Findings, Plan
from vitlab.calibration.diagnostics import covered_pixels, layer_pairs
from vitlab.models.two_pass import Stream
from vitlab.reports.diagnose.maps import MapRow, heat_maps
from vitlab.reports.report import Report

MOST_COLUMNS = 12
_SUBJECTS = {"last": "in the last layer and in an earlier one", "neighbours": "in two neighbouring layers"}


def similarity_part(plan: Plan, findings: Mapping[str, Findings]) -> Report:
    hidden, pictures = plan.settings.hide_weak, {}
    count = len(findings[plan.swept].examples["input"])
    for kind, pairs in layer_pairs(plan.layers, plan.layers[-1]).items():
        columns = np.linspace(0, len(pairs) - 1, min(len(pairs), MOST_COLUMNS)).round().astype(int).tolist()
        rows = [
            _row(plan, role, found, index, found.examples[kind][index, columns].numpy())
            for index in range(count)
            for role, found in findings.items()
        ]
        caption = (
            f"The cosine of each patch's token {_SUBJECTS[kind]}, on {plan.in_words(count)}. "
            "Each map has its own scale, from dark to bright, whose ends are printed below it."
        )
        if hidden:
            caption += f" The weakest {100 * hidden:g}% of its patches are left bare."
        titles = ["S({}, {})".format(*pairs[column]) for column in columns]
        pictures[f"similarity_{kind}"] = heat_maps(rows, titles, hidden, caption)
    return Report("", {}, pictures=pictures)


def _row(plan: Plan, role: str, found: Findings, index: int, maps: np.ndarray) -> MapRow:
    model, names = plan.models[role], plan.sample.classes
    steps, label, guess = (
        model.spec.preprocessing,
        plan.sample.labels[index],
        found.examples["prediction"][index],
    )
    height, width = covered_pixels(Stream(model.network).layout, maps.shape[-2:], steps.img_size)
    normalised = found.examples["input"][index, :, :height, :width].expand(3, -1, -1)
    pixels = normalised.permute(1, 2, 0).numpy() * steps.std + steps.mean
    outcome = "right" if guess == label else "no prediction" if guess < 0 else f"as {names[guess]}"
    lines = [names[label], outcome] if role == ALONE else [names[label], role, outcome]
    return MapRow(lines, pixels.clip(0, 1), maps)
