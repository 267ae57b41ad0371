"""A space and a table that take no time to score."""

from itertools import product

from vitlab.spaces.architecture import Geometry
from vitlab.spaces.autoformer.architecture import AutoFormerArch

GEOMETRY = Geometry(20, 4, 5)  # 26 tokens
SPACE = """\
family: autoformer
embed_dim: [24, 32]
depth: [2, 3]
num_heads: [1, 2]
mlp_ratio: [2, 3]
img_size: 20
patch_size: 4
num_classes: 5
"""
ARCHS = [
    AutoFormerArch(width, (1, heads), (first, second), GEOMETRY)
    for width, heads, first, second in product((24, 32), (1, 2), (2, 3), (2, 3))
]
ACCURACIES = {arch.text: 50.0 + row + 3 * (row % 3) for row, arch in enumerate(ARCHS)}
TABLE = "arch,accuracy\n" + "".join(f"{arch},{accuracy}\n" for arch, accuracy in ACCURACIES.items())
QUIET = ("trainer.accelerator=cpu", "logger=none")


def on_table(folder, name="table.csv"):
    """Write the table into `folder`, and return the overrides that rank it."""
    (folder / name).write_text(TABLE)
    return ["benchmark=file", f"benchmark.path={folder / name}", *QUIET]


def on_space(folder, name="space.yaml"):
    """Write the space into `folder`, and return the overrides that rank a sample of it."""
    (folder / name).write_text(SPACE)
    return [f"supernet={folder / name}", *QUIET]
