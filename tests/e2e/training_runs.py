"""Miniature training commands."""

import torch

from tests.data.pictures import write_tree

STUDENT = "autoformer:d16:h1-1-1:r2-2-2:i16:p8:c100"
# The published augmentation and mixing, on a scale of seconds.
SMALL = ("recipe=retrain_tiny", "recipe.epochs=2", "recipe.warmup_epochs=1", "recipe.batch_size=4")


def on_pictures(root, counts=None):
    """By default two classes: 9 images to train on, 3 to validate and 7 to test."""
    counts = counts or {"train/a": 5, "train/b": 4, "val/a": 2, "val/b": 1, "test/a": 4, "test/b": 3}
    return "dataset=folder", f"dataset.root={write_tree(root / 'pictures', counts)}", "logger=none"


def weights(path):
    return torch.load(path, weights_only=True)["state_dict"]


def assert_identical(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0)
