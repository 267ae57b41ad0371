"""The paper's oracle sweeps, on the first seed's baseline."""

import shutil
from pathlib import Path

from experiments.calibration_study.runs import IMAGES, RESULTS, launch

TABLES = "oracle_shares.csv", "oracle_layers.csv"


def sweep_oracle(root: Path) -> None:
    baseline, folder = root / "seed_0/arms/baseline", root / "oracle"
    if not (baseline / "model.ckpt").is_file():
        print(f"The oracle sweeps are left as they are: {baseline} holds no model.")
        return
    sizes = "diagnose.train_images=null", "diagnose.layer_images=1000"
    launch(folder, ["+experiment=diagnose", f"checkpoint={baseline}", IMAGES, *sizes, "logger=csv"])
    for name in TABLES:
        shutil.copyfile(folder / name, RESULTS / name)
