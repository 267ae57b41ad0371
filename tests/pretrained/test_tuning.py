from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from torch import nn

from vitlab.data.imageset import ArraySet
from vitlab.data.squares import Resizer
from vitlab.tasks.tailor.parts import parts_of
from vitlab.training.resuming import EpochCheckpoints
from vitlab.training.tuning import rate_share


@pytest.mark.parametrize(("size", "share"), [(0.01, 0.2), (-0.025, 0.5), (0.2, 1)])
def test_small_matrices_get_a_smaller_rate_whatever_the_biases(size, share):
    layer = nn.Linear(4, 4)
    nn.init.constant_(layer.weight, size)
    nn.init.constant_(layer.bias, 9)
    assert rate_share(layer) == share


def blank_images(counts, folder):
    labels = tuple(np.random.default_rng(0).permutation(np.repeat(range(len(counts)), counts)).tolist())
    pixels = np.zeros((len(labels), 1, 1, 3), np.uint8)
    images = ArraySet(keys=tuple(range(len(labels))), labels=labels, classes=("a", "b"), pixels=pixels)
    return Resizer(images, 8, folder)


@pytest.mark.parametrize(
    ("counts", "learnt", "judged"),
    [((9, 30), {0: 6, 1: 20}, 13), ((1, 2), {0: 1, 1: 2}, 0), ((3000, 3000), {0: 334, 1: 334}, 332)],
)
def test_a_trial_is_judged_on_images_that_it_does_not_learn_from(counts, learnt, judged, tmp_path):
    parts = parts_of(blank_images(counts, tmp_path), None, seed=0)
    trial = parts.trial.images.images
    judges = {key for part in parts.judges for key in part.images.keys}
    assert Counter(trial.labels) == learnt and list(trial.keys) == parts.trial.rows
    assert len(judges) == judged and not judges & set(trial.keys)
    assert len(parts.head.rows) == min(sum(counts), 2000)


@pytest.mark.parametrize(("tie", "kept"), [(0, 2), (3, 3), (10, 4)])
def test_a_later_epoch_is_kept_where_it_ties_with_the_best(tie, kept, tmp_path):
    checkpoints = EpochCheckpoints(tmp_path / "resume.ckpt", lambda: None, keep="best")
    trainer = SimpleNamespace(is_global_zero=False, save_checkpoint=lambda *_, **__: None)
    module = SimpleNamespace(history=[], tie=tie)
    for top1 in (70, 80, 78, 76):
        module.history.append(SimpleNamespace(val_top1=top1))
        checkpoints.on_train_epoch_end(trainer, module)
    assert checkpoints.kept_epoch == kept
