"""Reads an offline W&B run back from its transaction log."""

import json
import struct
from typing import NamedTuple

from wandb.proto.wandb_internal_pb2 import Record

BLOCK, HEADER = 32768, 7  # LevelDB's log format, after a file header that is as long as a record's
WHOLE, LAST = 1, 4


class OfflineRun(NamedTuple):
    id: str
    name: str
    group: str
    project: str
    config: dict
    logged: dict  # nested keys are joined by dots
    exit_code: int
    files: object


def _records(content):
    at, pieces = HEADER, b""
    while at + HEADER <= len(content):
        if (left := BLOCK - at % BLOCK) < HEADER:
            at += left
            continue
        _, length, kind = struct.unpack_from("<IHB", content, at)
        pieces += content[at + HEADER : at + HEADER + length]
        at += HEADER + length
        if kind in (WHOLE, LAST):
            yield Record.FromString(pieces)
            pieces = b""


def _values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def read_offline_run(folder):
    """The one W&B run in a run folder."""
    (path,) = folder.glob("wandb/offline-run-*/*.wandb")
    records = list(_records(path.read_bytes()))
    run = next(record.run for record in records if record.HasField("run"))
    (exit_code,) = (record.exit.exit_code for record in records if record.HasField("exit"))
    logged = _values(item for record in records for item in record.history.item)
    identity = (run.run_id, run.display_name, run.run_group, run.project)
    return OfflineRun(*identity, _values(run.config.update), logged, exit_code, path.parent / "files")
