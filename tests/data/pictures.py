"""Miniature image folders."""

import zlib

import numpy as np
from PIL import Image


def write_picture(path, size=(12, 10)):
    """A PNG, whatever the suffix, whose pixels are unique to the path's last three parts."""
    random = np.random.default_rng(zlib.crc32("/".join(path.parts[-3:]).encode()))
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(random.integers(0, 256, (size[1], size[0], 3), dtype=np.uint8)).save(path, "PNG")
    return path


def write_tree(root, counts):
    """`counts` maps a relative folder to its number of pictures."""
    for folder, count in counts.items():
        (root / folder).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            write_picture(root / folder / f"{number}.png")
    return str(root)


def said(images):
    return " ".join(images.notes)
