"""Names for the classes of a model that has none."""

from collections.abc import Sequence
from dataclasses import replace

from vitlab.data.class_order import stated_names
from vitlab.data.notes import counted, listed
from vitlab.errors import VitlabError
from vitlab.models.model_spec import ModelSpec
from vitlab.runtime.job import Job
from vitlab.storage.checksums import value_sha256
from vitlab.tasks.use.predictions import class_names


def with_stated_classes(spec: ModelSpec, key: str, stated: Sequence[str] | str | None, job: Job) -> ModelSpec:
    """Return the spec with the names that the user states as `key`. Without any, say which ones stand in."""
    own = class_names(spec)
    if stated is None:
        if spec.classes is None and spec.num_classes:
            taken = "taken as ImageNet's" if own.descriptions else "numbered from 0"
            job.note(f"The model does not name its classes, so they are {taken}; {key} names them.")
        return spec
    names = tuple(stated_names(stated, own.labels))
    if spec.classes not in (None, names):
        raise VitlabError(f"{key}: the model names its own classes ({listed(own.labels)}); leave it out")
    if len(names) != spec.class_count:
        raise VitlabError(
            f"{key}: lists {counted(len(names), 'class')}, but the model predicts {spec.class_count:,}"
        )
    job.record_input("class names", value_sha256(names))
    return replace(spec, classes=names)
