"""The benchmark_build task: a table of subnets with the accuracy that they inherit from a supernet."""

import logging
from dataclasses import replace
from statistics import fmean

from vitlab.config.schema import Config
from vitlab.proxies.module import ProxyModule
from vitlab.reports.figures import Series
from vitlab.reports.report import Report
from vitlab.reports.scatter import scatter_panels
from vitlab.reports.tables import BEST_SHOWN, COST_FORMATS, Table
from vitlab.runtime.devices import choose_devices
from vitlab.runtime.job import Job
from vitlab.runtime.trainer import ProgressBar, make_trainer
from vitlab.spaces.costs import count_flops, count_params
from vitlab.spaces.ranking import rank_key
from vitlab.tasks.inputs.candidates import choose_candidates
from vitlab.tasks.inputs.supernet import TrainedSupernet
from vitlab.tasks.inputs.unread_settings import refuse_unread_settings, unread_by_candidates

log = logging.getLogger(__name__)


def run(config: Config, job: Job) -> Report:
    refuse_unread_settings(config, job, unread_by_candidates)
    devices = choose_devices(config.trainer.accelerator, config.trainer.devices)
    supernet = TrainedSupernet(config, job)
    is_sample = config.arch is None and config.benchmark.name == "none"
    candidates = choose_candidates(config, job, supernet.space() if is_sample else None)
    archs = dict.fromkeys(replace(arch, geometry=supernet.network.arch.geometry) for arch in candidates.archs)
    evaluated = supernet.images()
    module = ProxyModule(supernet.scorer(evaluated, job.path / "progress"), archs)
    job.begin()
    log.info("Measuring %s subnets from %s: %s.", f"{len(archs):,}", candidates.origin, module.scorer)
    make_trainer(job, devices, [ProgressBar("Measuring", "subnet")]).predict(module, return_predictions=False)
    return _report(module, len(evaluated.images), evaluated.split)


def _report(module: ProxyModule, images: int, split: str) -> Report:
    ranked = sorted(zip(module.archs, module.scores, strict=True), key=lambda pair: rank_key(*pair))
    rows = [(arch.text, count_params(arch), count_flops(arch), accuracy) for arch, accuracy in ranked]
    columns, formats = ("arch", "params", "flops", "accuracy"), COST_FORMATS
    worst, best = min(module.scores), max(module.scores)
    size = Series("parameters (millions)", [row[1] / 1e6 for row in rows])
    accuracy = Series("inherited top-1 (%)", [row[3] for row in rows])
    earlier = f" {module.from_cache:,} were measured before the run continued." if module.from_cache else ""
    return Report(
        title=f"{len(rows):,} subnets by {module.scorer}",
        metrics={
            "n": len(rows),
            "images": images,
            "best_accuracy": best,
            "mean_accuracy": fmean(module.scores),
            "worst_accuracy": worst,
            "scoring_seconds": module.scoring_seconds,
            "from_cache": module.from_cache,
        },
        tables=[Table("Best subnets", columns, rows[:BEST_SHOWN], formats | {"accuracy": "{:.2f}".format})],
        conclusions=[
            f"Measured {len(rows):,} subnets in {module.scoring_seconds:.1f} s.{earlier}",
            f"The {module.scorer} runs from {worst:.2f}% to {best:.2f}%.",
            "The table is benchmark.csv. Test a proxy on it with benchmark=file benchmark.path=FILE.",
        ],
        csv_files={"benchmark": Table("Benchmark", columns, rows)},
        pictures={
            "benchmark": scatter_panels([size], accuracy, [""], "Each subnet's accuracy against its size.")
        },
        details={"measure": str(module.scorer), "split": split},
    )
