"""Miniature calibrations."""

from dataclasses import replace

import numpy as np
from PIL import Image

from tests.calibration.networks import backbone
from vitlab.models.checkpoints import save_checkpoint

COLOURS = {"blue": (40, 40, 200), "green": (40, 200, 40), "grey": (120, 120, 120), "red": (200, 40, 40)}


def write_colours(root, counts=(("train", 7), ("val", 1), ("test", 3))):
    """Noisy pictures whose class is their tint. The first class has one more in each split."""
    random = np.random.default_rng(0)
    for split, count in counts:
        for name, colour in COLOURS.items():
            (root / split / name).mkdir(parents=True)
            for number in range(count + (name == "blue")):
                pixels = random.normal(colour, 50, (16, 16, 3)).clip(0, 255).astype(np.uint8)
                Image.fromarray(pixels).save(root / split / name / f"{name}{number}.png")
    return root


def small_calibration(root, kind="plain"):
    """The arguments of a run of seconds, on a model and pictures that are written into `root`."""
    model = backbone(kind)
    save_checkpoint(root / "start.ckpt", replace(model, spec=replace(model.spec, trained=True)))
    return (
        "+experiment=calibrate_small",
        f"checkpoint={root / 'start.ckpt'}",
        f"dataset.root={write_colours(root / 'pictures')}",
        *("calibration.token.first_layer=2", "calibration.token.count=2", "calibration.baseline.lr=3e-3"),
        *("calibration.baseline.epochs=2", "recipe.epochs=1", "recipe.batch_size=8", "recipe.lr=1e-3"),
        *("trainer.accelerator=cpu", "logger=none"),
    )
