"""The export task: a model in the format that `export.format` names, checked against its own outputs."""

import logging
from dataclasses import replace
from pathlib import Path

from vitlab.config.schema import Config
from vitlab.errors import VitlabError
from vitlab.models.classifier import Classifier
from vitlab.models.counting import parameter_count
from vitlab.models.export_check import TOLERANCE, Agreement
from vitlab.models.exporting import require_onnx, write_onnx, write_program, write_safetensors
from vitlab.models.portable.folder import OTHER_FORMATS, Folder, write_folder
from vitlab.models.portable.forms import InexpressibleError
from vitlab.models.portable.model_card import model_card
from vitlab.models.portable.to_timm import timm_folder
from vitlab.models.portable.to_transformers import require_transformers, transformers_folder
from vitlab.reports.report import Report
from vitlab.reports.tables import Table
from vitlab.runtime.job import Job
from vitlab.storage.checksums import file_sha256
from vitlab.tasks.inputs.model import load_model
from vitlab.tasks.inputs.unread_settings import refuse_unread_settings, unread_by_export
from vitlab.tasks.use.class_naming import with_stated_classes
from vitlab.tasks.use.predictions import class_names

_FOLDERS = {"timm": timm_folder, "transformers": transformers_folder}
log = logging.getLogger(__name__)


def run(config: Config, job: Job) -> Report:
    refuse_unread_settings(config, job, unread_by_export)
    export = config.export
    has_onnx = export.format == "onnx" or (export.format == "vitlab" and export.onnx)
    if has_onnx:
        require_onnx()
    if export.format == "transformers":
        require_transformers()
    classifier = _checked_model(config, job)
    spec, params = classifier.spec, parameter_count(classifier.network)
    # Another program cannot work out the names that vitlab gives a model which states none.
    named = replace(classifier, spec=replace(spec, classes=class_names(spec).labels or None))
    folder = _folder(named, config, job) if export.format in _FOLDERS else None
    job.begin()
    log.info("Exporting %s.", spec.title)

    files: list[Path] = write_safetensors(job.path, classifier) if export.format == "vitlab" else []
    place, checked = job.path, dict[str, Agreement]()
    if folder:
        place, card = job.path / export.format, model_card(named.spec, folder, params)
        checked[folder.library] = write_folder(place, folder, card, named, config.seed)
        files += sorted(place.iterdir())
    elif has_onnx:
        files.append(job.path / "model.onnx")
        checked["ONNX Runtime"] = write_onnx(files[-1], named, config.seed, pixels=export.pixels)
    elif export.format == "torch.export":
        files.append(job.path / "model.pt2")
        checked["torch.export"] = write_program(files[-1], named, config.seed, pixels=export.pixels)

    metrics: dict[str, float] = {"params": params}
    conclusions = [f"Exported {spec.title}{'' if spec.trained else ', untrained,'} to {place}."]
    for runner, (difference, largest) in checked.items():
        metrics["onnx_difference" if has_onnx else "difference"] = difference
        conclusions.append(f"In {runner}, the outputs differ from the model's by at most {difference:.1e}.")
        if difference > TOLERANCE:
            job.note(f"Warning: the outputs reach {largest:,.0f}, so rounding alone exceeds {TOLERANCE:.0e}.")
    by_name = {file.relative_to(job.path).as_posix(): file for file in files}
    return Report(
        title=f"Export of {spec.title}",
        metrics=metrics,
        tables=[Table("Files", ["file", "bytes"], [[name, f.stat().st_size] for name, f in by_name.items()])],
        conclusions=conclusions,
        details={
            "model": spec.title,
            "trained": spec.trained,
            "sha256": {name: file_sha256(file) for name, file in by_name.items()},
        },
    )


def _checked_model(config: Config, job: Job) -> Classifier:
    classifier = load_model(config, job)
    spec = classifier.spec
    for key, tensor in classifier.network.state_dict().items():
        if not tensor.isfinite().all():
            raise VitlabError(
                f"{config.checkpoint or spec.title}: {key} holds NaN or infinity; use an earlier checkpoint"
            )
    if not spec.trained:
        job.note("Warning: the weights are untrained; checkpoint=FILE gives trained or inherited ones.")
    if spec.is_supernet:
        job.note("No arch is given, so the whole supernet is exported.")
    if not spec.num_classes:
        job.note(f"{spec.title} has no head, so its outputs are features.")
    return replace(classifier, spec=with_stated_classes(spec, "export.classes", config.export.classes, job))


def _folder(classifier: Classifier, config: Config, job: Job) -> Folder:
    spec, library = classifier.spec, config.export.format
    try:
        folder = _FOLDERS[library](classifier, config.seed)
    except InexpressibleError as error:
        raise VitlabError(
            f"{config.checkpoint or spec.title}: export.format={library} cannot express {error}; "
            f"{OTHER_FORMATS}, and tailor.portable=true finds one that it can"
        ) from error
    job.note(*folder.notes)
    if spec.num_classes == 1:
        job.note("The one logit z becomes the two logits (−z/2, z/2), so that a softmax gives both classes.")
    if spec.trained and not spec.licence:
        job.note("The model records no backbone's licence, so its card says unknown.")
    return folder
