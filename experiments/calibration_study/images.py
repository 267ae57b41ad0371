"""The images of each run: a small draw from a data set, so that the seed covers the choice of images too."""

from pathlib import Path
from random import Random
from typing import NamedTuple

from PIL import Image, ImageOps

from vitlab.data.archives import build_once
from vitlab.data.roots import given_root
from vitlab.storage.locations import cache_dir

SIDE = 96  # photos are shrunk once, since resizing them would cost as much as the network


class Draw(NamedTuple):
    """How many images of each class a run gets. Validation images are from the training split."""

    source: str
    train: int
    val: int
    test: int


DATA_SETS = {
    "cifar100": Draw("cifar100-subset", 4, 2, 4),
    "flowers": Draw("flower-photos-subset", 40, 16, 50),
}
DEVELOPMENT = Draw("cifar100-subset", 6, 10, 0)  # settings are chosen on it


def _small(path: Path) -> Image.Image:
    image = Image.open(path).convert("RGB")
    return image if min(image.size) <= SIDE else ImageOps.cover(image, (SIDE, SIDE))


def images_of(draw: Draw, seed: str) -> Path:
    def fill(folder: Path) -> None:
        source, random = given_root(f"{draw.source}.tar.gz") / draw.source, Random(seed)
        for name in sorted(path.name for path in (source / "train").iterdir()):
            known = random.sample(sorted((source / "train" / name).iterdir()), draw.train + draw.val)
            test = random.sample(sorted((source / "test" / name).iterdir()), draw.test)
            splits = {"train": known[: draw.train], "val": known[draw.train :], "test": test}
            for split, paths in splits.items():
                for path in paths:
                    (folder / split / name).mkdir(parents=True, exist_ok=True)
                    _small(path).save(folder / split / name / f"{path.stem}.png")

    return build_once(cache_dir() / "calibration_study" / "-".join(map(str, (*draw, seed))), fill)
