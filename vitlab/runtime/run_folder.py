"""A run's folder: whose it is, whether it is finished, and what it holds."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from vitlab.errors import VitlabError
from vitlab.storage.atomic import write_json, write_text
from vitlab.storage.formats import json_record

RUN_FORMAT = 1
RUN_FILE, RESULT_FILE, LOG_FILE = "run.json", "result.json", "run.log"
_REQUIRED = {RUN_FILE: {"config", "inputs"}, RESULT_FILE: {"metrics", "conclusions"}}
ELSEWHERE = "choose another folder with hydra.run.dir"
# What a run writes or reads back while it works. A folder that has one of these, and is no run's, is refused.
# A report's tables and figures need no entry: `check_free` keeps them off the user's files.
_WORKING_FILES = {
    *(RUN_FILE, RESULT_FILE, LOG_FILE, "config.yaml", "report.html", "metrics.csv"),
    *("best_arch.yaml", "search.json", "latency.json", "pareto", "history.csv", "proposals.csv"),
    *(
        "model.ckpt",
        "resume.ckpt",
        "model.safetensors",
        "config.json",
        "model.onnx",
        "model.int8.onnx",
        "front",
    ),
    *("model.pt2", "timm", "transformers"),
    *("steps", "arms", "masks.safetensors"),
}
Inputs = Mapping[str, Mapping[str, str]]  # by name: `sha256`, and for a file its `path`


def read_record(path: Path) -> dict[str, Any] | None:
    """Return the content of a `run.json` or `result.json`, if there is one."""
    if not path.is_file():
        return None
    with json_record(path, RUN_FORMAT, f"is damaged, or not vitlab's; {ELSEWHERE}") as record:
        if missing := _REQUIRED.get(path.name, set()) - record.keys():
            raise KeyError(missing)
    return record


class RunFolder:
    def __init__(self, path: Path, config: Mapping[str, Any]) -> None:
        self.path, self.config = path, config
        self.resumed = False
        self._by_hand = bool(config.get("search", {}).get("sheet"))  # never over: the sheet may change
        self._users_files: list[str] = []
        self._lock = FileLock(path / ".lock")

    def record(self) -> dict[str, Any] | None:
        """Return the record of the run that began here, if one did."""
        return read_record(self.path / RUN_FILE)

    def finished_result(self) -> dict[str, Any] | None:
        """Return the result, if the run has finished. A folder with someone else's files is refused."""
        if self.record() is not None:
            return None if self._by_hand else read_record(self.path / RESULT_FILE)
        if taken := sorted(name for name in _WORKING_FILES if (self.path / name).exists()):
            raise VitlabError(f"{self.path}: is no run folder, and its {taken[0]} would be lost; {ELSEWHERE}")
        return None

    def would_replace(self, path: Path) -> bool:
        """Return whether `path` is one of the run's working files."""
        return path.resolve().parent == self.path.resolve() and path.resolve().name.lower() in _WORKING_FILES

    def check_free(self, names: Iterable[str]) -> None:
        """Refuse to write any of `names` over a file that was here before the run began."""
        users = {name.casefold(): name for name in self._users_files}
        for name in names:
            if (taken := users.get(name.casefold())) and (self.path / name).exists():
                raise VitlabError(
                    f"{self.path / taken}: was here before the run, and would be lost to a result of that "
                    "name; move it away and repeat the command, which continues the run"
                )

    def check_inputs(self, stored: Inputs, today: Inputs) -> None:
        """Refuse any `stored` input that has changed. Those that only `today` has are passed over."""
        for name, source in sorted(stored.items(), key=lambda item: "path" not in item[1]):  # files say more
            if name in today and today[name]["sha256"] == source["sha256"]:
                continue
            if name in today and "path" in source:
                raise VitlabError(
                    f"{self.path}: holds a run on an earlier version of {source['path']}; {ELSEWHERE}"
                )
            raise VitlabError(f"{self.path}: holds a run whose {name} differed from today's; {ELSEWHERE}")

    def claim(self, inputs: Inputs, check_config: Callable[[dict[str, Any]], object], **origin: Any) -> None:
        """Take the folder for this run, until `release`. `origin` says how the user arrived at the config.

        `check_config` gets the stored record: another job may have come and gone since the first look.
        """
        try:
            self._lock.acquire(blocking=False)
        except Timeout as error:
            raise VitlabError(f"{self.path}: another job is running in this folder; {ELSEWHERE}") from error
        except OSError as error:
            raise VitlabError(f"{self.path}: cannot be written: {error.strerror}; {ELSEWHERE}") from error
        self.finished_result()
        self._users_files = sorted(path.name for path in self.path.glob("[!.]*"))
        if record := self.record():
            self._users_files = [name for name in record.get("users_files", ()) if name in self._users_files]
            self.resumed = True
            check_config(record)
            self.check_inputs({n: source for n, source in record["inputs"].items() if n in inputs}, inputs)
        for place in (".", "arms/*", "steps/**"):
            for stale in self.path.glob(f"{place}/.*.partial"):
                stale.unlink(missing_ok=True)
        if self._by_hand:
            (self.path / RESULT_FILE).unlink(missing_ok=True)
        write_json(
            self.path / RUN_FILE,
            {
                "format": RUN_FORMAT,
                **origin,
                "config": self.config,
                "inputs": inputs,
                "users_files": self._users_files,
            },
        )
        write_text(
            self.path / "config.yaml", yaml.safe_dump(dict(self.config), sort_keys=False, allow_unicode=True)
        )

    def write_result(self, result: Mapping[str, Any]) -> None:
        """Call it last: the file marks the run as finished."""
        write_json(self.path / RESULT_FILE, {"format": RUN_FORMAT, **result, "resumed": self.resumed})

    def release(self) -> None:
        self._lock.release()
