import pickle

import numpy as np

from vitlab.data.source import SPLITS, Source
from vitlab.data.splits import open_split


def test_a_picture_depends_on_seed_split_and_index():
    sets = [open_split(Source("shapes"), split, seed) for split in SPLITS for seed in (0, 1)]
    assert len({images[index][0].tobytes() for images in sets for index in (0, 6)}) == 12
    assert len({images.fingerprint for images in sets}) == 6
    assert pickle.loads(pickle.dumps(sets[0])).subset([7])[0] == sets[0][7]
    assert sets[0].synthetic and "synthetic" in sets[0].notes[0]


def test_the_mask_is_the_object_and_its_shape_is_the_label():
    images = open_split(Source("shapes"), "val", 0)
    filled = {"bar": 0.3, "cross": 0.44, "disc": 0.79, "ring": 0.5, "square": 1, "triangle": 0.5}
    for index in range(36):
        (image, label), mask = images[index], images.mask(index)
        pixels = np.asarray(image)
        assert pixels[mask].mean() > pixels[~mask].mean() + 50
        assert abs(mask.sum() / mask.any(axis=0).sum() ** 2 - filled[images.classes[label]]) < 0.07
