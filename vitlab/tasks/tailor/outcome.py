"""What a tailoring run hands to its report: the candidates, and the models' logits on the final images."""

import math
from collections.abc import Mapping
from typing import Any

from torch import nn

from vitlab.models.classifier import Classifier
from vitlab.reports.tailoring import Candidate, Entrant
from vitlab.search.archive import Archive
from vitlab.search.strategies import pareto_front
from vitlab.spaces.costs import count_macs
from vitlab.spaces.pretrained.architecture import PretrainedArch
from vitlab.tasks.tailor.delivery import Exported, logits_of, try_int8
from vitlab.tasks.tailor.finals import Finals
from vitlab.tasks.tailor.rivals import Rival
from vitlab.tasks.tailor.timing import Timer
from vitlab.tasks.tailor.tuner import Tuner


def candidates(
    archive: Archive, finals: Finals, timings: Mapping[Any, float], most_ms: float | None
) -> list[Candidate]:
    """Return them all, the best score first. One that measured over `most_ms` is not on the front."""
    within = pareto_front(archive, count_macs, lambda arch: timings.get(arch, 0) <= (most_ms or math.inf))
    front = {trial.arch for trial in within}
    scores: dict[Any, float] = {trial.arch: trial.score for trial in archive.best(len(archive))}
    found = []
    for arch, score in scores.items():
        stage = "final" if arch in finals.finished else "trial" if arch in finals.trials else "search"
        top1, loss, _ = finals.finished.get(arch) or finals.trials.get(arch) or (None, None, None)
        found.append(Candidate(arch, arch.title, score, arch in front, timings.get(arch), top1, loss, stage))
    return found


def entrants(
    arch: PretrainedArch,
    model: Classifier,
    exported: Exported,
    rivals: Mapping[str, Rival],
    timer: Timer,
    tuner: Tuner,
) -> dict[str, Entrant]:
    """Return the winner, its int8 form if that pays, and the rivals. Nothing is chosen after this."""
    settings, job, final = tuner.config.tailor, tuner.fitting.job, tuner.images.final
    quantised = None
    if settings.int8 and settings.runtime == "onnx" and tuner.images.splits and tuner.val:
        quantised, sentence = try_int8(model, exported, job.path, timer, tuner)
        job.note(sentence)

    def entrant(
        title: str, macs: int, ms: float | None, network: nn.Module, described: Classifier
    ) -> Entrant:
        device = tuner.device if ms is None else timer.device
        logits = logits_of(network, described.spec.preprocessing, final, device) if final else None
        return Entrant(title, macs, ms, logits, described.spec.temperature)

    found = {"": entrant(arch.title, arch.macs, exported.milliseconds, exported.network, model)}
    if quantised:
        found["int8"] = entrant(
            "the same in int8", arch.macs, quantised.milliseconds, quantised.network, model
        )
    for name, rival in rivals.items():
        found[name] = entrant(rival.title, rival.macs, None, rival.model.network, rival.model)
    return found
