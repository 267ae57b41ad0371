"""A diagnosis's relevance: of each class, of single images, and how alike those are."""

from collections.abc import Mapping

from vitlab.calibration.consistency import consistency
from vitlab.calibration.diagnosis import Findings, Plan
from vitlab.calibration.diagnostics_samples import some_classes
from vitlab.data.notes import counted
from vitlab.reports.diagnose.charts import Curve, curve_panels
from vitlab.reports.diagnose.maps import relevance_panels
from vitlab.reports.report import Picture, Report
from vitlab.reports.tables import Table

CLASSES_OF_IMAGES = 4


def relevance_part(plan: Plan, findings: Mapping[str, Findings]) -> Report:
    labels = findings[plan.swept].members["label"]
    sample = f"{counted(len(labels), 'training image')} of {counted(len(labels.unique()), 'class')}"
    metrics: dict[str, float] = {}
    rows, curves = [], {}
    for role, found in findings.items():
        within, between = (values.tolist() for values in consistency(found.members["relevance"], labels))
        rows += [(role, *row) for row in zip(plan.layers, within, between, strict=True)]
        curves[role] = [Curve("same class", plan.layers, within), Curve("two classes", plan.layers, between)]
        place = plan.layers.index(plan.mask_layer)
        metrics |= {f"cosine_within/{role}": within[place], f"cosine_between/{role}": between[place]}
    title = f"Mean cosine of two images' relevance, within a class and between classes, on {sample}"
    table = Table(title, ("model", "layer", "within", "between"), rows)
    return Report(
        "",
        metrics,
        tables=[table],
        csv_files={"class_relevance": _class_table(plan, findings), "consistency": table},
        pictures={
            "class_relevance": _class_figure(plan, findings),
            "image_relevance": _image_figure(plan, findings),
            "consistency": curve_panels(curves, "layer", "mean cosine", f"{title}."),
        },
    )


def _class_table(plan: Plan, findings: Mapping[str, Findings]) -> Table:
    rows = []
    for role, (found, *_) in findings.items():
        means = found.mean[:, found.layers.index(plan.mask_layer)].tolist()
        each = zip(plan.train.classes, found.images.tolist(), means, strict=True)
        rows += [(role, name, count, *mean) for name, count, mean in each if count]
    widest = max(found.classes.mean.shape[-1] for found in findings.values())
    columns = ("model", "class", "images", *(f"d{dimension}" for dimension in range(widest)))
    return Table("", columns, [(*row, *[None] * (len(columns) - len(row))) for row in rows])


def _class_figure(plan: Plan, findings: Mapping[str, Findings]) -> Picture:
    shown, means = some_classes(plan.train.labels, plan.settings.classes, plan.seed), {}
    for role, (found, *_) in findings.items():
        means[role] = found.mean[shown, found.layers.index(plan.mask_layer)].numpy()
    caption = (
        f"Mean relevance of each dimension at layer {plan.mask_layer}, over the rightly predicted training "
        f"images of {counted(len(shown), 'class')}."
    )
    return relevance_panels(means, [(plan.train.classes[label], 1) for label in shown], caption)


def _image_figure(plan: Plan, findings: Mapping[str, Findings]) -> Picture:
    labels, place = findings[plan.swept].members["label"].tolist(), plan.layers.index(plan.mask_layer)
    shown = some_classes(labels, CLASSES_OF_IMAGES, plan.seed)
    rows = [row for label in shown for row, own in enumerate(labels) if own == label]
    vectors = {role: found.members["relevance"][rows, place].numpy() for role, found in findings.items()}
    caption = (
        f"Relevance at layer {plan.mask_layer} for the true class, one training image a row, whatever the "
        "model predicts. A vertical stripe is a dimension that a class's images share."
    )
    bands = [(plan.train.classes[label], labels.count(label)) for label in shown]
    return relevance_panels(vectors, bands, caption)
