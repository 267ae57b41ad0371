"""The tailoring study. Every part continues where it stopped, and rewrites its table after each run."""

import json
import subprocess
import sys
from dataclasses import asdict

import torch

from experiments.bench.timing import whole_command
from experiments.parts import chosen_parts
from experiments.publishing import publish
from experiments.tailoring_study.comparisons import SPACES, axes, rivals
from experiments.tailoring_study.runs import RESULTS, WORK, images_of, tailored
from vitlab import load
from vitlab.benchmarks.published import TAILORING_TABLE
from vitlab.data.evaluation import eval_loader
from vitlab.data.roots import given_root
from vitlab.data.source import Source
from vitlab.data.splits import open_split
from vitlab.models.runtimes import OnnxNetwork
from vitlab.reports.tables import Table

LATENCIES = (3, 1.5, 6, 2, 4, 1, 8, 2.5, 5, 10)
VIT_SMALL, VIT_SMALL_MACS = "vit_small_patch16_224.augreg_in21k_ft_in1k", 4_598_882_304


def command(name: str, *keys: str) -> dict[str, float]:
    """Return the metrics of any other vitlab command."""
    line = [sys.executable, "-m", "vitlab", *keys, "logger=none", f"hydra.run.dir={WORK / name}"]
    subprocess.run(line, stdout=subprocess.DEVNULL, check=True)
    return json.loads((WORK / name / "result.json").read_text())["metrics"]


def ranking() -> None:
    """Each ranker's Spearman ρ with the test accuracy of fine-tuned candidates."""
    if not TAILORING_TABLE.is_file():
        subprocess.run([sys.executable, "-m", "experiments.tailoring_study.candidates"], check=True)
    images, rows = ["dataset=folder", f"dataset.root={images_of('cifar20')}"], []
    proxies = {
        "probe": images,
        "entropy": images,
        "min_eigen": [*images, "proxy.u=2"],
        "flops": [],
        "params": [],
    }
    for name, keys in proxies.items():
        metrics = command(
            f"ranking-{name}", "+experiment=proxy_tiny", "benchmark=tailoring", f"proxy={name}", *keys
        )
        rows.append((name, metrics["n"], metrics["spearman"], metrics["kendall"]))
    publish(RESULTS / "ranking.csv", Table("Rankers", ["ranker", "n", "spearman", "kendall"], rows), 3)


def retimed(name: str) -> float:
    script = [sys.executable, "-m", "experiments.tailoring_study.retime", str(WORK / name / "model.onnx")]
    return float(subprocess.run(script, capture_output=True, check=True).stdout)


def latency() -> None:
    """Each winner's reported latency against a separate script's. Fine-tuning changes no timing.

    The script runs twice: how far it differs from itself is the machine's own drift.
    """
    columns = ["limit", "reported", "again", "difference %", "repeated", "drift %"]
    rows = []
    for limit in LATENCIES:
        name = f"latency-{limit:g}"
        keys = [f"search.max_latency_ms={limit:g}", "tailor.epochs=0", "proxy.images=200"]
        record = tailored(name, images_of("development"), [*keys, "search.evaluations=32"], needs_model=True)
        reported, again, repeated = record["metrics"]["latency_ms"], retimed(name), retimed(name)
        difference, drift = 100 * (again / reported - 1), 100 * (repeated / again - 1)
        rows.append((limit, reported, again, difference, repeated, drift))
        publish(RESULTS / "latency.csv", Table("Milliseconds", columns, sorted(rows)), 2)


def untrained() -> None:
    """ViT-S at half its cost, chosen on unlabelled flower photos, with and without merging."""
    photos, sample = (
        images_of("flowers") / "flower-photos-subset/train/daisy",
        given_root("imagenet-sample.tar.gz"),
    )
    keys = [f"supernet.backbones=[{VIT_SMALL}]", f"search.max_flops={VIT_SMALL_MACS // 2}", "tailor.epochs=0"]
    keys += ["proxy.images=64", "search.evaluations=16", "search.population=8"]

    def top1(name: str, model: str) -> float:
        return command(f"{name}-measured", "+experiment=evaluate", model, f"dataset.root={sample}")["top1"]

    rows = [("uncut", VIT_SMALL_MACS, top1("uncut", f"backbone.name={VIT_SMALL}"))]
    for name, space in (("untrained", []), ("untrained-unmerged", SPACES["no merging"])):
        record = tailored(name, photos, [*keys, *space], needs_model=True)
        winner, macs = record["details"]["entrants"]["winner"], record["metrics"]["macs"]
        rows.append((winner, macs, top1(name, f"checkpoint={WORK / name}")))
    publish(RESULTS / "untrained.csv", Table("On the ImageNet sample", ["model", "macs", "top-1"], rows), 2)


def scale() -> None:
    """The default run's time and memory, and those of one epoch on 100 classes. Needs idle cores.

    The probe reads more images for more classes, so the last two runs differ in their images alone.
    """
    columns, rows, short = ["classes", "images", "seconds", "searching", "GB"], [], ["tailor.epochs=1"]
    for task, keys in (("cifar20", []), ("cifar100-tenth", short), ("cifar100-whole", short)):
        images = images_of(task)
        keys = ["+experiment=tailor", f"dataset.root={images}", "search.max_flops=0.15G", *keys]
        with whole_command(*keys, has_cache=False) as run:
            counts = (len(list(images.glob(pattern))) for pattern in ("train/*", "train/*/*"))
            rows.append((*counts, run.seconds, run.metrics["search_seconds"], run.peak_bytes / 1e9))
        publish(RESULTS / "scale.csv", Table("Scale", columns, rows), 2)


@torch.no_grad()
def agreement() -> None:
    """How often ONNX Runtime and torch predict the same class, for the winners of `rivals`."""
    rows = []
    for graph in sorted(WORK.glob("rivals-*/model.onnx")):
        network, exported = load(graph.parent), OnnxNetwork(graph.read_bytes(), torch.get_num_threads())
        test = open_split(Source("folder", str(images_of(graph.parent.name.split("-")[1]))), "test", 0)
        for size in (1, 7):
            batches = (
                batch[0] for batch in eval_loader(test, **asdict(network.spec.preprocessing), batch_size=size)
            )
            same = torch.cat([network(images).argmax(1) == exported(images).argmax(1) for images in batches])
            rows.append((graph.parent.name, network.spec.arch.merge, size, len(same), int(same.sum())))
    if not rows:
        sys.exit(f"No winner of `rivals` is in {WORK}. Delete one of its records, and run that part again.")
    publish(
        RESULTS / "agreement.csv", Table("Agreement", ["run", "merged", "batch", "images", "same"], rows), 2
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (rivals, agreement, ranking, axes, latency, untrained, scale)}
    for name in chosen_parts(__doc__, list(parts)):
        parts[name]()
