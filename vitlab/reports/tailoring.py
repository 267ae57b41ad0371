"""The report of a tailoring run."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from matplotlib.figure import Figure
from PIL import ImageOps
from torch import Tensor

from vitlab.calibration.intervals import paired_difference, verdict
from vitlab.data.imageset import ImageSet
from vitlab.reports.accuracy import FITTED_ON_THE_SAME, accuracy_report
from vitlab.reports.classification import how_to_classify
from vitlab.reports.figures import BLUE, ORANGE, as_picture, drawable, label_axes, panels
from vitlab.reports.report import Picture, Report
from vitlab.reports.tables import Table
from vitlab.spaces.architecture import Architecture
from vitlab.spaces.counts import short_count
from vitlab.training.evaluation import accuracy_of

SHOWN_MISTAKES, SHOWN_CANDIDATES = 12, 8
RIVALS = {"timm": "fifteen lines of timm", "hand_pick": "the best hand pick", "cnn": "a CNN"}
_TWO_PLACES = "{:.2f}".format


class Candidate(NamedTuple):
    arch: Architecture
    title: str
    score: float
    on_front: bool
    latency_ms: float | None  # where it was measured
    val_top1: float | None
    val_loss: float | None
    stage: str  # the last that it reached: search, trial or final


class Entrant(NamedTuple):
    title: str
    macs: int
    latency_ms: float | None
    logits: Tensor | None  # [final images, classes]
    temperature: float = 1.0


class Tailored(NamedTuple):
    arch: Architecture
    entrants: Mapping[str, Entrant]  # the winner's name is empty
    candidates: Sequence[Candidate]
    scorer: str
    runtime: str
    images: ImageSet | None
    split: str
    caveats: Sequence[str]
    metrics: Mapping[str, float | None]
    details: Mapping[str, Any]


def tailoring_report(result: Tailored, folder: Path) -> Report:
    arch, winner = result.arch, result.entrants[""]
    measured = Report(
        "", {"n": 0, "top1": None}, conclusions=["There are no labelled images to measure it on."]
    )
    if result.images:
        measured = _measured(result, result.images)
    costs = {"macs": arch.macs, "params": arch.params, "latency_ms": winner.latency_ms}
    columns = ("arch", "params", "macs", *Candidate._fields[1:])
    rows = [(each.arch.text, each.arch.params, each.arch.macs, *each[1:]) for each in result.candidates]
    leaders = sorted(result.candidates, key=lambda each: ("final", "trial", "search").index(each.stage))
    shown = Table(
        "The best candidates",
        ("candidate", "macs", "score", "latency_ms", "val_top1", "stage"),
        [
            (c.title, c.arch.macs, c.score, c.latency_ms, c.val_top1, c.stage)
            for c in leaders[:SHOWN_CANDIDATES]
        ],
        {"macs": short_count, "latency_ms": _TWO_PLACES, "val_top1": "{:.1f}".format},
    )
    return Report(
        f"Tailored: {winner.title}",
        {**measured.metrics, **costs, "evaluations": len(rows), **result.metrics},
        tables=[shown, *measured.tables],
        conclusions=[
            f"The winner is {winner.title}: {short_count(arch.macs)} multiply-accumulates, "
            f"{short_count(arch.params)} parameters, and {winner.latency_ms:.2f} ms in {result.runtime}.",
            *measured.conclusions,
            *result.caveats,
            how_to_classify(folder / "model.ckpt"),
        ],
        csv_files={"candidates": Table("Candidates", columns, rows), **measured.csv_files},
        pictures={"front": _front_figure(result), **measured.pictures},
        details={
            "model": arch.text,
            "split": result.split if result.images else None,
            "synthetic": bool(result.images and result.images.synthetic),
            "entrants": {name or "winner": entrant.title for name, entrant in result.entrants.items()},
            **result.details,
        },
    )


def _measured(result: Tailored, images: ImageSet) -> Report:
    labels, where = torch.tensor(images.labels), images.in_words(result.split)
    logits = {name: entrant.logits for name, entrant in result.entrants.items() if entrant.logits is not None}
    found = {
        name: accuracy_of(own, labels, result.entrants[name].temperature) for name, own in logits.items()
    }
    temperature, right = result.entrants[""].temperature, found[""].predictions == labels
    report = accuracy_report(found[""], images.classes, where, temperature)
    metrics, lines, rows = dict(report.metrics), list(report.conclusions), []
    if result.split == "val" and temperature != 1:
        lines.append(FITTED_ON_THE_SAME)
    for name, accuracy in found.items():
        entrant, lead = result.entrants[name], paired_difference(right, accuracy.predictions == labels)
        rows.append(
            (
                RIVALS.get(name, "tailored"),
                entrant.title,
                entrant.macs,
                accuracy.top1,
                *(lead if name else [None] * 3),
            )
        )
        if name:
            metrics[f"top1/{name}"] = accuracy.top1
        if name in RIVALS:
            metrics |= dict(zip((f"gain/{name}", f"gain_low/{name}", f"gain_high/{name}"), lead, strict=True))
            lines.append(verdict(f"Against {RIVALS[name]} ({entrant.title})", lead))
        elif name:
            metrics[f"latency_ms/{name}"] = entrant.latency_ms
    formats = {"macs": short_count, "top-1": _TWO_PLACES} | dict.fromkeys(
        ("winner's lead", "95% from", "to"), "{:+.2f}".format
    )
    table = Table(
        f"On {where}", ("model", "network", "macs", "top-1", "winner's lead", "95% from", "to"), rows, formats
    )
    pictures = dict(report.pictures)
    if not right.all():
        pictures["mistakes"] = _mistakes_figure(logits[""] / temperature, images, where)
    return replace(
        report, metrics=metrics, conclusions=lines, pictures=pictures, tables=[table] if len(rows) > 1 else []
    )


def _front_figure(result: Tailored) -> Picture:
    figure, (panel,) = panels(1)

    def points(candidates: Sequence[Candidate]) -> tuple[list[float], list[float]]:
        ordered = sorted(candidates, key=lambda each: each.arch.macs)
        return [each.arch.macs / 1e9 for each in ordered], [each.score for each in ordered]

    candidates = result.candidates
    panel.plot(*points(candidates), "o", color=BLUE, alpha=0.4, markeredgewidth=0, label="candidate")
    front = points([each for each in candidates if each.on_front])
    panel.step(*front, ".-", where="post", color=ORANGE, label="front")
    tuned = points([each for each in candidates if each.stage != "search"])
    panel.plot(*tuned, "o", color="black", fillstyle="none", markersize=9, label="fine-tuned")
    winner = points([each for each in candidates if each.arch == result.arch])
    panel.plot(*winner, "*", color="black", markersize=13, label="winner")
    label_axes(panel, "multiply-accumulates (billions)", "score before training")
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    return as_picture(figure, f"Every candidate's score, by {result.scorer}, against its cost.")


def _mistakes_figure(logits: Tensor, images: ImageSet, where: str) -> Picture:
    confidences, answers = logits.nan_to_num().softmax(1).max(1)
    wrong = (answers != torch.tensor(images.labels)).nonzero()[:, 0]
    worst = wrong[confidences[wrong].argsort(descending=True)[:SHOWN_MISTAKES]].tolist()
    columns = 6
    rows = -(-len(worst) // columns)
    figure = Figure(figsize=(1.7 * columns, 2.1 * rows), dpi=100, layout="constrained")
    for place, index in enumerate(worst, 1):
        panel = figure.add_subplot(rows, columns, place)
        panel.imshow(ImageOps.fit(images.image(index), (160, 160)))
        true, said = (
            drawable(images.classes[label]) for label in (images.labels[index], int(answers[index]))
        )
        panel.set_title(f"{true}\ncalled {said}, {confidences[index]:.0%}", fontsize=8, parse_math=False)
        panel.axis("off")
    return as_picture(figure, f"The most confident mistakes on {where}. Some may be wrong labels.")
