"""The report of a table of subnets with their inherited accuracies."""

from statistics import fmean

from vitlab.reports.proxy import Scores
from vitlab.reports.report import Report, Series
from vitlab.reports.scatter import scatter_panels
from vitlab.reports.tables import BEST_SHOWN, COST_FORMATS, Table
from vitlab.spaces.costs import count_flops, count_params
from vitlab.spaces.ranking import rank_key


def benchmark_report(measured: Scores, images: int, split: str) -> Report:
    """Return the report of a newly built benchmark.

    The scores are inherited top-1 accuracies, on `images` images of `split`.
    """
    ranked = sorted(zip(measured.archs, measured.values, strict=True), key=lambda pair: rank_key(*pair))
    rows = [(arch.text, count_params(arch), count_flops(arch), accuracy) for arch, accuracy in ranked]
    columns, formats = ("arch", "params", "flops", "accuracy"), COST_FORMATS | {"accuracy": "{:.2f}".format}
    worst, best = min(measured.values), max(measured.values)
    size = Series("parameters (millions)", [row[1] / 1e6 for row in rows])
    accuracy = Series("inherited top-1 (%)", [row[3] for row in rows])
    earlier = (
        f" {measured.from_cache:,} were measured before the run continued." if measured.from_cache else ""
    )
    return Report(
        title=f"{len(rows):,} subnets by {measured.scorer}",
        metrics={
            "n": len(rows),
            "images": images,
            "best_accuracy": best,
            "mean_accuracy": fmean(measured.values),
            "worst_accuracy": worst,
            "scoring_seconds": measured.seconds,
            "from_cache": measured.from_cache,
        },
        tables=[Table("Best subnets", columns, rows[:BEST_SHOWN], formats)],
        conclusions=[
            f"Measured {len(rows):,} subnets in {measured.seconds:.1f} s.{earlier}",
            f"The {measured.scorer} runs from {worst:.2f}% to {best:.2f}%.",
            "The table is benchmark.csv. Test a proxy on it with benchmark=file benchmark.path=FILE.",
        ],
        csv_files={"benchmark": Table("Benchmark", columns, rows)},
        pictures={
            "benchmark": scatter_panels([size], accuracy, [""], "Each subnet's accuracy against its size.")
        },
        details={"measure": measured.scorer, "split": split},
    )
