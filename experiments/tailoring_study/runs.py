"""The study's data sets and runs. A finished run leaves a record in results/runs, and is not repeated."""

import json
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vitlab.data.archives import build_once
from vitlab.data.roots import given_root
from vitlab.storage.atomic import write_json
from vitlab.storage.checksums import value_sha256
from vitlab.storage.documents import read_document
from vitlab.storage.locations import cache_dir, conf_dir

RESULTS, WORK = Path(__file__).parent / "results", Path("outputs/tailoring_study").absolute()
# The classes of the CIFAR-100 subset, each one's training images, and its images to measure on.
CIFAR_TASKS = {
    "cifar20": (slice(0, None, 5), slice(50), ("test", slice(None))),
    "cifar100": (slice(None), slice(20), ("test", slice(None))),
    "cifar100-tenth": (slice(None), slice(10), ("test", slice(10))),
    "cifar100-whole": (slice(None), slice(None), ("test", slice(10))),
    # Settings are chosen on this one. It shares no class with cifar20, and has no test image of any task.
    "development": (slice(2, None, 5), slice(50), ("train", slice(50, None))),
}
TASKS = ("flowers", "cifar20", "cifar100")


def images_of(task: str) -> Path:
    if task == "flowers":
        return given_root("flower-photos-subset.tar.gz")
    classes, trained, (split, measured) = CIFAR_TASKS[task]

    def fill(folder: Path) -> None:
        source = given_root("cifar100-subset.tar.gz") / "cifar100-subset"
        for name in sorted(path.name for path in (source / "train").iterdir())[classes]:
            for target, origin, chosen in (("train", "train", trained), ("test", split, measured)):
                (folder / target / name).mkdir(parents=True)
                for path in sorted((source / origin / name).iterdir())[chosen]:
                    shutil.copy(path, folder / target / name)

    return build_once(cache_dir() / "tailoring_study" / task, fill)


def recorded(pattern: str) -> dict[str, dict[str, Any]]:
    return {
        path.stem: json.loads(path.read_text()) for path in sorted((RESULTS / "runs").glob(f"{pattern}.json"))
    }


def _defaults() -> str:
    """Return a checksum of tailoring's defaults, so that a change to one makes the records stale."""
    names = ("experiment/tailor", "tailor/default", "supernet/pretrained", "proxy/probe", "recipe/tailor")
    documents = (read_document(conf_dir() / f"{name}.yaml") for name in names)
    # An option that is off changes no run.
    return value_sha256([{k: v for k, v in keys.items() if v is not False} for keys in documents])[:16]


def tailored(name: str, images: Path, keys: Sequence[str], needs_model: bool = False) -> dict[str, Any]:
    """Return the record of `+experiment=tailor` with `keys`, running it if there is none.

    Records are committed and models are not, so with `needs_model` it also runs if the model is missing.
    """
    record = recorded(name).get(name)
    is_current = record and (record["keys"], record["defaults"]) == (list(keys), _defaults())
    if record and is_current and (not needs_model or (WORK / name / "model.onnx").is_file()):
        return record
    WORK.mkdir(parents=True, exist_ok=True)
    command = [
        "+experiment=tailor",
        f"dataset.root={images}",
        *keys,
        "logger=none",
        f"hydra.run.dir={WORK / name}",
    ]
    with (WORK / f"{name}.log").open("a") as log:
        subprocess.run([sys.executable, "-m", "vitlab", *command], stdout=log, check=True)
    result = json.loads((WORK / name / "result.json").read_text())
    provenance = {key: result["provenance"][key] for key in ("versions", "hardware")}
    record = {"keys": list(keys), "defaults": _defaults(), **provenance}
    record |= {key: result[key] for key in ("metrics", "details")}
    record["shortened"] = [note for note in result["notes"] if note.startswith("tailor.minutes")]
    write_json(RESULTS / "runs" / f"{name}.json", record)
    return record
