import inspect

import pytest
from lightning import Trainer

from vitlab.config.running import GENERAL_ARGUMENTS, TRAINING_ARGUMENTS, TrainerConfig
from vitlab.config.usual_names import DERIVED_ARGUMENTS


def test_every_argument_of_the_trainer_is_passed_or_points_to_a_key():
    passed = ["accelerator", "devices", "precision", *GENERAL_ARGUMENTS, *TRAINING_ARGUMENTS]
    assert sorted([*passed, *DERIVED_ARGUMENTS]) == sorted(inspect.signature(Trainer).parameters)
    assert set(TrainerConfig.model_fields) == {*passed, "workers", "compile"}


@pytest.mark.parametrize(("short", "full"), [(32, "32-true"), (16, "16-mixed"), ("bf16", "bf16-mixed")])
def test_short_names_of_precisions(short, full):
    assert TrainerConfig(precision=short).precision == full
