"""A search's whole state, as JSON: what it has evaluated, and its generator."""

import json
from pathlib import Path
from random import Random

from vitlab.search.archive import Archive, Trial
from vitlab.spaces.dialects import parse_architecture
from vitlab.storage.atomic import write_text
from vitlab.storage.checksums import value_sha256
from vitlab.storage.formats import json_record

SEARCH_FORMAT = 1


def save_search(path: Path, archive: Archive, rng: Random, seconds: float) -> None:
    state = {
        "trials": [[trial.arch.text, *trial[1:]] for trial in archive.trials],
        "generator": rng.getstate(),
        "seconds": seconds,
    }
    write_text(path, json.dumps({"format": SEARCH_FORMAT, "sha256": value_sha256(state), "state": state}))


def load_search(path: Path) -> tuple[Archive, Random, float]:
    with json_record(path, SEARCH_FORMAT, "is damaged; delete it to start this search afresh") as saved:
        state = saved["state"]
        if value_sha256(state) != saved["sha256"]:
            raise ValueError("wrong checksum")
    rng = Random()
    version, words, spare = state["generator"]
    rng.setstate((version, tuple(words), spare))
    trials = (Trial(parse_architecture(text), *rest) for text, *rest in state["trials"])
    return Archive(trials), rng, state["seconds"]
