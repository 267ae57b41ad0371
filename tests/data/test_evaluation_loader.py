from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.data.pictures import write_tree
from vitlab.data.evaluation import eval_loader
from vitlab.data.imageset import ArraySet
from vitlab.data.source import Source
from vitlab.data.splits import open_split
from vitlab.errors import VitlabError

STEPS = {"img_size": 8, "mean": (0.5,) * 3, "std": (0.25,) * 3, "crop_pct": 0.5, "interpolation": "nearest"}


@pytest.fixture
def framed():
    """Black pictures within a white frame."""
    pixels = np.full((5, 16, 16, 3), 255, np.uint8)
    pixels[:, 4:12, 4:12] = 0
    return ArraySet(keys=tuple(range(5)), labels=(1, 0, 1, 1, 0), classes=("a", "b"), pixels=pixels)


def test_each_image_comes_once_cropped_and_normalised(framed):
    state = torch.get_rng_state()
    images, labels, indices = map(torch.cat, zip(*eval_loader(framed, **STEPS, batch_size=2), strict=True))
    assert torch.equal(images, torch.full((5, 3, 8, 8), -2.0))
    assert (labels.tolist(), indices.tolist()) == ([1, 0, 1, 1, 0], [0, 1, 2, 3, 4])
    assert torch.equal(state, torch.get_rng_state())


def test_cropped_images_keep_their_frame(framed):
    ((images, _, _),) = eval_loader(replace(framed, cropped=True), **STEPS, batch_size=5)
    assert (images[0, 0, 0, 0], images[0, 0, 4, 4]) == (2, -2)


@pytest.mark.parametrize("workers", [0, 1])
def test_an_unreadable_file_gives_one_line(tmp_path, workers):
    images = open_split(Source("folder", write_tree(tmp_path, {"test/a": 2, "test/b": 2})), "test", 0)
    (broken := tmp_path / "test/b/1.png").write_bytes(b"")
    with pytest.raises(VitlabError, match=f"^{broken}: ") as refusal:
        list(eval_loader(images, **STEPS, batch_size=2, workers=workers))
    assert "Traceback" not in str(refusal.value)
