"""A run's folder: whose it is, whether it is finished, and what it holds."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from vitlab.errors import VitlabError
from vitlab.storage.atomic import write_json, write_text
from vitlab.storage.checksums import file_sha256
from vitlab.storage.formats import json_record

RUN_FORMAT = 1
RUN_FILE, RESULT_FILE = "run.json", "result.json"
_REQUIRED = {RUN_FILE: {"config", "inputs"}, RESULT_FILE: {"metrics", "conclusions"}}
_ELSEWHERE = "choose another folder with hydra.run.dir"
# They do not change a result.
_FREE_KEYS = ("logger", "trainer.workers", "calibration.reuse")
# A search by hand keeps its state in its sheet, so its rounds may differ in these too.
_FREE_BY_HAND = ("search.evaluations", "search.batch")
# What any task may write. A folder that has one of these, and is no run's, is someone else's.
_OUTPUT_NAMES = {
    *("config.yaml", RESULT_FILE, "report.html", "run.log", "metrics.csv", "scores.csv", "scores.png"),
    *("audit.csv", "audit_groups.csv", "spectra.csv", "spectra.png"),
    *("leaderboard.csv", "leaderboard.png", "tasks.csv", "trials.csv", "holdout.png", "proposals.csv"),
    *("best_arch.yaml", "history.csv", "history.png", "search.json", "latency.json"),
    *(
        "pareto",
        "pareto.csv",
        "pareto.png",
        "benchmark.csv",
        "benchmark.png",
        "per_class.csv",
        "per_class.png",
    ),
    *("model.ckpt", "resume.ckpt", "curves.png", "model.safetensors", "config.json", "model.onnx"),
    *("arms", "arms.csv", "predictions.csv", "gains.png", "masks.safetensors"),
    *("oracle_classes.csv", "oracle_shares.csv", "oracle_layers.csv", "class_relevance.csv"),
    *("oracle_classes.png", "oracle_shares.png", "oracle_layers.png", "class_relevance.png"),
    *("consistency.csv", "consistency.png", "foreground.csv", "image_relevance.png"),
    *("similarity_last.png", "similarity_neighbours.png", "foreground_auc.png", "foreground_contrast.png"),
}


def read_record(path: Path) -> dict[str, Any] | None:
    """The content of a `run.json` or `result.json`, if there is one."""
    if not path.is_file():
        return None
    with json_record(path, RUN_FORMAT, f"is damaged, or not vitlab's; {_ELSEWHERE}") as record:
        if missing := _REQUIRED.get(path.name, set()) - record.keys():
            raise KeyError(missing)
    return record


def _differences(
    stored: Mapping[str, Any], wanted: Mapping[str, Any], free: Sequence[str], prefix: str = ""
) -> Iterator[str]:
    """Keys that only `wanted` has are passed over: a later release may add some."""
    for key, value in stored.items():
        if prefix + key in free:
            continue
        if isinstance(value, Mapping) and isinstance(wanted.get(key), Mapping):
            yield from _differences(value, wanted[key], free, f"{prefix}{key}.")
        elif wanted.get(key) != value:
            yield f"{prefix}{key}={value}, not {wanted.get(key, 'unset')}"


class RunFolder:
    def __init__(self, path: Path, config: Mapping[str, Any]) -> None:
        self.path, self.config = path, config
        self.resumed = False
        self._by_hand = bool(config.get("search", {}).get("sheet"))  # never over: the sheet may change
        self._lock = FileLock(path / ".lock")

    def finished_result(self) -> dict[str, Any] | None:
        """The result, if this very run has finished here. The folder of any other run is refused."""
        record = read_record(self.path / RUN_FILE)
        if record is None:
            if taken := sorted(name for name in _OUTPUT_NAMES if (self.path / name).exists()):
                raise VitlabError(
                    f"{self.path}: is no run folder, and its {taken[0]} would be lost; {_ELSEWHERE}"
                )
            return None
        for difference in _differences(
            record["config"], self.config, _FREE_KEYS + _FREE_BY_HAND * self._by_hand
        ):
            raise VitlabError(
                f"{self.path}: holds a run with a different config ({difference}); {_ELSEWHERE}"
            )
        for source in record["inputs"].values():
            if (path := Path(source.get("path", ""))).is_file() and file_sha256(path) != source["sha256"]:
                raise VitlabError(f"{self.path}: holds a run on an earlier version of {path}; {_ELSEWHERE}")
        return None if self._by_hand else read_record(self.path / RESULT_FILE)

    def would_replace(self, path: Path) -> bool:
        """Whether a run may write to `path`."""
        return path.resolve().parent == self.path.resolve() and path.resolve().name.lower() in {
            RUN_FILE,
            *_OUTPUT_NAMES,
        }

    def claim(
        self, overrides: list[str], inputs: Mapping[str, Mapping[str, str]], former: Mapping[str, str]
    ) -> None:
        """Take the folder for this run, until `release`. `former` has inputs' older forms of checksum."""
        try:
            self._lock.acquire(blocking=False)
        except Timeout as error:
            raise VitlabError(f"{self.path}: another job is running in this folder; {_ELSEWHERE}") from error
        except OSError as error:
            raise VitlabError(f"{self.path}: cannot be written: {error.strerror}; {_ELSEWHERE}") from error
        self.finished_result()  # another job may have come and gone since the first look
        record = read_record(self.path / RUN_FILE)
        self.resumed = record is not None
        for name, source in record["inputs"].items() if record else ():
            if name in inputs and source["sha256"] not in (inputs[name]["sha256"], former.get(name)):
                raise VitlabError(
                    f"{self.path}: holds a run whose {name} differed from today's; {_ELSEWHERE}"
                )
        for stale in (
            *self.path.glob(".*.partial"),
            *self.path.glob("arms/*/.*.partial"),
            *[self.path / RESULT_FILE] * self._by_hand,
        ):
            stale.unlink(missing_ok=True)
        run = {"format": RUN_FORMAT, "overrides": overrides, "config": self.config, "inputs": inputs}
        write_json(self.path / RUN_FILE, run)
        write_text(
            self.path / "config.yaml", yaml.safe_dump(dict(self.config), sort_keys=False, allow_unicode=True)
        )

    def write_result(self, result: Mapping[str, Any]) -> None:
        """Last of all: it marks the run as finished."""
        write_json(self.path / RESULT_FILE, {"format": RUN_FORMAT, **result, "resumed": self.resumed})

    def release(self) -> None:
        self._lock.release()
