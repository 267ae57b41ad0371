"""A search's whole state as the values of a saved step: what it has evaluated, and its generator."""

from random import Random

from vitlab.search.archive import Archive, Trial
from vitlab.spaces.dialects import parse_architecture
from vitlab.storage.checksums import value_sha256
from vitlab.storage.steps import Record


def search_record(archive: Archive, rng: Random, seconds: float) -> Record:
    state = {
        "trials": [[trial.arch.text, *trial[1:]] for trial in archive.trials],
        "generator": rng.getstate(),
        "seconds": seconds,
    }
    return {"sha256": value_sha256(state), "state": state}


def search_state(record: Record) -> tuple[Archive, Random, float]:
    """Return the arguments of the `search_record` call that gave `record`."""
    state, rng = record["state"], Random()
    if value_sha256(state) != record["sha256"]:
        raise ValueError("wrong checksum")
    version, words, spare = state["generator"]
    rng.setstate((version, tuple(words), spare))
    trials = (Trial(parse_architecture(text), *rest) for text, *rest in state["trials"])
    return Archive(trials), rng, state["seconds"]
