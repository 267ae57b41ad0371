"""The ridge probe as the ranking and search tasks use it."""

import tempfile
import weakref
from pathlib import Path

from vitlab.config.schema import Config
from vitlab.data.held_out import History
from vitlab.data.squares import Resizer
from vitlab.proxies.pretrained.features import Cutter, SharedFeatures
from vitlab.proxies.pretrained.scorers import ProbeScorer
from vitlab.runtime.job import Job
from vitlab.spaces.pretrained.space import PretrainedSpace
from vitlab.spaces.space import Space
from vitlab.tasks.inputs.splits import training_splits
from vitlab.tasks.tailor.images import probe_sample

DECODED_SIDE = 384


def with_probed_classes(space: Space, config: Config, job: Job) -> Space:
    """Return `space` with heads for the data set's classes, so that costs are those of the user's model."""
    if not isinstance(space, PretrainedSpace):
        return space  # the scorer refuses it
    train = training_splits(config, job, History(), with_test=False).train
    return space.with_classes(len(train.classes))


def probe_scorer(config: Config, job: Job) -> ProbeScorer:
    train = training_splits(config, job, History(), with_test=False).train
    folder = tempfile.TemporaryDirectory(prefix="vitlab-")
    sample = Resizer(probe_sample(train, config.proxy.images, config.seed), DECODED_SIDE, Path(folder.name))
    weakref.finalize(sample, folder.cleanup)
    return ProbeScorer(SharedFeatures(Cutter(sample)))
