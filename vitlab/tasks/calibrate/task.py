"""The calibrate task: the baseline, the chosen arms and their controls, and a verdict."""

import logging

from vitlab.calibration.arm_folders import check_store, copy_file
from vitlab.calibration.arms import NAMED, compared_arms, training_order
from vitlab.calibration.mask_files import MASKS_NAME
from vitlab.config.schema import Config
from vitlab.models.checkpoints import CHECKPOINT_NAME, load_checkpoint
from vitlab.models.counting import measured_costs
from vitlab.reports.calibration import Outcome, calibration_report
from vitlab.reports.report import Report
from vitlab.runtime.job import Job
from vitlab.tasks.calibrate.arm_runner import ArmRunner
from vitlab.tasks.calibrate.start import starting_point
from vitlab.tasks.inputs.recipe import checked_recipe

log = logging.getLogger(__name__)


def run(config: Config, job: Job) -> Report:
    checked_recipe(config)
    settings, start = config.calibration, starting_point(config, job)
    has_feedback = start.classifier.spec.feedback is not None
    compared = compared_arms(settings, has_feedback)
    runner, arms = ArmRunner(start, config, job), training_order(compared)
    if settings.reuse:
        check_store(settings.reuse)
    job.begin()
    log.info("Calibrating %s: %s.", start.classifier.spec.title, "; ".join(arm.title for arm in arms))
    outcomes, costs = {}, {}
    for arm in arms:
        history, accuracy = runner.history(arm), runner.accuracy(arm)
        if arm.stage == "dim":
            runner.masks(arm.parent)  # a run that continues or reuses the arm needs their file and notes too
        if (is_two_pass := (has_feedback or "token" in arm.stages) and arm.stage != "fold_back") not in costs:
            model = load_checkpoint(runner.model_path(arm))
            steps = model.spec.preprocessing
            costs[is_two_pass] = measured_costs(model.network, steps.img_size, len(steps.mean))
        outcomes[arm] = Outcome(accuracy, history, *costs[is_two_pass], arm in runner.reused)
    if runner.reused:
        job.note(f"Taken from {settings.reuse}: {'; '.join(arm.title for arm in runner.reused)}.")

    named = NAMED[settings.stages]
    temperature = runner.fitting.steps.from_first(
        lambda: load_checkpoint(runner.model_path(named)).spec.temperature
    )
    if job.is_main:
        copy_file(runner.model_path(named), job.path / CHECKPOINT_NAME)
        if named.stage == "dim":
            copy_file(runner.model_path(named.parent).with_name(MASKS_NAME), job.path / MASKS_NAME)
    return calibration_report(
        outcomes,
        compared,
        named,
        model=start.classifier.spec.title,
        splits=start.splits,
        split=start.split,
        folder=job.path,
        temperature=temperature,
    )
