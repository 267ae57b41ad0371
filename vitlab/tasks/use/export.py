"""The export task: a model to safetensors with its config, and to ONNX."""

import logging

from vitlab.config.schema import Config
from vitlab.errors import VitlabError
from vitlab.models.counting import parameter_count
from vitlab.models.export_check import TOLERANCE
from vitlab.models.exporting import require_onnx, write_onnx, write_safetensors
from vitlab.reports.report import Report
from vitlab.reports.tables import Table
from vitlab.runtime.job import Job
from vitlab.storage.checksums import file_sha256
from vitlab.tasks.inputs.model import load_model

log = logging.getLogger(__name__)


def run(config: Config, job: Job) -> Report:
    if config.export.onnx:
        require_onnx()
    classifier = load_model(config, job)
    spec, network = classifier.spec, classifier.network
    for key, tensor in network.state_dict().items():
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
    job.begin()
    log.info("Exporting %s.", spec.title)
    files = write_safetensors(job.path, classifier)
    metrics: dict[str, float] = {"params": parameter_count(network)}
    conclusions = [f"Exported {spec.title}{'' if spec.trained else ', untrained,'} to {job.path}."]
    if config.export.onnx:
        files.append(job.path / "model.onnx")
        difference, largest = write_onnx(files[-1], classifier, config.seed, pixels=config.export.pixels)
        metrics["onnx_difference"] = difference
        conclusions.append(f"ONNX Runtime's outputs differ from PyTorch's by at most {difference:.1e}.")
        if difference > TOLERANCE:
            job.note(f"Warning: the outputs reach {largest:,.0f}, so rounding alone exceeds {TOLERANCE:.0e}.")
    return Report(
        title=f"Export of {spec.title}",
        metrics=metrics,
        tables=[Table("Files", ["file", "bytes"], [[file.name, file.stat().st_size] for file in files])],
        conclusions=conclusions,
        details={
            "model": spec.title,
            "trained": spec.trained,
            "sha256": {file.name: file_sha256(file) for file in files},
        },
    )
