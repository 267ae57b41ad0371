"""The inspect task: what an architecture file or a checkpoint is, and what it costs."""

from typing import Any

from vitlab.config.schema import Config
from vitlab.errors import VitlabError
from vitlab.models.model_spec import shape_in_words
from vitlab.reports.report import Report
from vitlab.reports.tables import Table
from vitlab.runtime.job import Job
from vitlab.spaces.architecture import Architecture, input_shape
from vitlab.spaces.costs import count_flops, count_macs, count_params
from vitlab.spaces.counts import short_count
from vitlab.spaces.shapes import block_shapes, has_blocks
from vitlab.tasks.inputs.architectures import given_arch
from vitlab.tasks.inputs.space import place_in_space

_COSTS = {"params": count_params, "flops": count_flops, "macs": count_macs}
_BLOCK_COLUMNS = ("block", "tokens", "width", "heads", "MLP width", "params", "macs")


def run(config: Config, job: Job) -> Report:
    if config.checkpoint is not None or config.backbone.name is not None:
        return _inspect_model(config, job)
    if config.arch is None:
        raise VitlabError("nothing to inspect; valid choices: arch=FILE, checkpoint=FILE, backbone.name=NAME")
    arch, form = given_arch(config.arch, job)
    return _arch_report(arch, f"Read as: {form}.", config, job)


def _arch_report(arch: Architecture, origin: str, config: Config, job: Job) -> Report:
    (arch,), space = place_in_space([arch], config.supernet, job)
    job.begin()
    metrics = {name: cost(arch) for name, cost in _COSTS.items()} | {"depth": arch.depth}
    rows = [
        (
            index,
            shape.tokens,
            shape.width,
            shape.heads,
            shape.hidden,
            count_params.block(shape),
            count_macs.block(shape),
        )
        for index, shape in enumerate(block_shapes(arch) if has_blocks(arch) else ())
    ]
    geometry = arch.geometry
    return Report(
        title=arch.text,
        metrics=metrics,
        tables=[Table("Blocks", _BLOCK_COLUMNS, rows)] if rows else [],
        conclusions=[
            arch.text,
            origin,
            f"Family {arch.family}{f', space {space}' if space else ''}; {arch.depth} blocks; "
            f"{shape_in_words(input_shape(arch))} in patches of {geometry.patch_size}; "
            f"{geometry.num_classes:,} classes.",
            _cost_line(metrics),
        ],
        details={"arch": arch.text, "family": arch.family, "space": space},
    )


def _inspect_model(config: Config, job: Job) -> Report:
    # Both import torch, which an architecture file does without.
    from vitlab.models.counting import measured_costs
    from vitlab.tasks.inputs.model import load_model

    classifier = load_model(config, job)
    spec = classifier.spec
    kind = "supernet" if spec.is_supernet else "network"
    origin = f"It is a trained {kind}." if spec.trained else f"It is an untrained {kind}."
    if spec.arch is not None and spec.feedback is None:
        return _arch_report(spec.arch, origin, config, job)
    size = spec.preprocessing.img_size
    params, macs = measured_costs(classifier.network, size, len(spec.preprocessing.mean))
    job.begin()
    metrics = {"params": params, "flops": macs, "macs": macs}
    reads = shape_in_words(spec.preprocessing.input_shape)
    shape = f"{reads}; {spec.class_count:,} classes. Its costs were counted in a forward pass."
    return Report(spec.title, metrics, conclusions=[spec.title, origin, shape, _cost_line(metrics)])


def _cost_line(metrics: dict[str, Any]) -> str:
    return "; ".join(f"{name} {metrics[name]:,} ({short_count(metrics[name])})" for name in _COSTS) + "."
