"""`tailor.portable`: only the sub-networks that both timm and Transformers can express."""

from dataclasses import replace

from vitlab.errors import VitlabError
from vitlab.runtime.job import Job
from vitlab.spaces.pretrained.space import PretrainedSpace

# Each key of the space that leads out of those libraries: its portable values, and what the others need.
_PORTABLE = {
    "merge": ((0,), "token merging"),
    "heads": ((1,), "attention that is narrower than its block"),
    "pooling": (("mean", "cls"), "a head that reads both the class token and the mean"),
}


def portable_part(space: PretrainedSpace, job: Job) -> PretrainedSpace:
    """Return `space` less what cannot be exported. A value that the user asked for is not dropped."""
    stated = {*job.spec.typed_keys, *job.spec.file_keys}
    for key, (allowed, part) in _PORTABLE.items():
        if others := [value for value in getattr(space, key) if value not in allowed]:
            if f"supernet.{key}" in stated:
                raise VitlabError(
                    f"supernet.{key}: {others[0]} needs {part}, which tailor.portable=true rules out; "
                    f"valid choices: {', '.join(map(str, allowed))}"
                )
            space = replace(space, **{key: allowed[:1]})  # type: ignore[arg-type]
    if space.pooling:
        return space
    # The backbones keep their own heads, and so their own pooling.
    if not (wholes := tuple(whole for whole in space.wholes if whole.pooling != "both")):
        raise VitlabError(
            f"tailor.portable=true rules out {_PORTABLE['pooling'][1]}, as that of "
            f"{space.wholes[0].backbone.name} does; tailor.epochs above 0 trains a new one"
        )
    return replace(space, opened=wholes)
