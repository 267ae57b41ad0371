"""What a diagnosis takes over from the folder of a calibration."""

from collections.abc import Mapping
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from vitlab.calibration.arm_folders import ARMS, predictions_name
from vitlab.calibration.arms import BASELINE, NAMED, Arm
from vitlab.config.schema import Config
from vitlab.config.validation import parse_config
from vitlab.data.imageset import ImageSet
from vitlab.errors import VitlabError
from vitlab.models.checkpoints import CHECKPOINT_NAME
from vitlab.runtime.job import Job
from vitlab.runtime.run_folder import RUN_FILE, read_record
from vitlab.storage.locations import user_path
from vitlab.storage.places import located
from vitlab.storage.steps import Steps

_ANOTHER_DATASET = {"dataset", "dataset.name", "dataset.root"}


@dataclass(frozen=True)
class CalibrationRun:
    folder: Path
    values: Mapping[str, Any]  # its config

    @property
    def arm(self) -> Arm:
        return NAMED[self.values["calibration"]["stages"]]

    @property
    def baseline(self) -> Path:
        return self.folder / ARMS / BASELINE.name / CHECKPOINT_NAME

    @property
    def calibrated(self) -> Path:
        """Return the model of the run's stages, which need not be the one that it shipped."""
        return self.folder / ARMS / self.arm.name / CHECKPOINT_NAME

    def inherited(self, job: Job) -> Config:
        """Return the job's config, with this run's images and mask settings wherever the user stated none."""
        stated = job.spec.stated_keys
        own, theirs = job.spec.config, self.values

        def merged(key: str, ours: Mapping[str, Any], stored: Mapping[str, Any]) -> dict[str, Any]:
            return {**stored, **{name: value for name, value in ours.items() if f"{key}.{name}" in stated}}

        dim = merged("calibration.dim", own["calibration"]["dim"], theirs["calibration"]["dim"])
        values, taken = own | {"calibration": own["calibration"] | {"dim": dim}}, []
        if not stated & _ANOTHER_DATASET and own["dataset"].get("name") in ("folder", "gaussian"):
            values["dataset"] = source = merged("dataset", own["dataset"], theirs["dataset"])
            taken.append(f"data set ({source.get('root') or source['name']})")
            if "evaluate.split" not in stated:
                values["evaluate"] = own["evaluate"] | {"split": theirs["evaluate"]["split"]}
        if "seed" not in stated:
            values["seed"] = theirs["seed"]
            taken.append(f"seed ({theirs['seed']})")
        with located(self.folder / RUN_FILE):
            config = parse_config(values)
        listing = f"{', '.join(taken)} and " if taken else ""
        job.note(f"Taken from {self.folder}: its {listing}calibration.dim settings; your own keys win.")
        return config

    def predictions(self, images: ImageSet) -> dict[str, Tensor] | None:
        """Return the stored predictions before and after, if the run was evaluated on these images."""
        name, arms = predictions_name(images), {"before": BASELINE, "after": self.arm}
        saved = {
            role: Steps(self.folder / ARMS / arm.name).read(name, itemgetter("predictions"))
            for role, arm in arms.items()
        }
        return None if None in saved.values() else {role: torch.tensor(own) for role, own in saved.items()}


def calibration_run(checkpoint: str | None) -> CalibrationRun | None:
    """Return the calibration in the folder `checkpoint`, or None if it is anything else."""
    if not checkpoint:
        return None
    folder = user_path(checkpoint)
    record = read_record(folder / RUN_FILE)
    if record is None or record["config"].get("task", {}).get("name") != "calibrate":
        return None
    if not (folder / CHECKPOINT_NAME).is_file():
        raise VitlabError(
            f"{folder}: this calibration has not finished; run it again to continue, or give one of its "
            f"finished arms as checkpoint={folder / ARMS}/NAME"
        )
    return CalibrationRun(folder, record["config"])
