"""Independent random streams from one seed."""

from typing import Literal, get_args

import numpy as np

from vitlab.errors import VitlabError

# A purpose's position is part of the seed: append, never reorder.
Purpose = Literal[
    "gaussian", "noise", "draw", "validation", "shapes", "order", "augmentation", "subnet", "stage"
]


def stream(seed: int, purpose: Purpose, *place: int) -> np.random.Generator:
    """Return a random generator that depends only on the arguments, so that no draw disturbs another."""
    if seed < 0:
        raise VitlabError(f"seed: must be 0 or more, not {seed}")
    key = (get_args(Purpose).index(purpose), *place)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))
