"""The calibrate task: the baseline, the chosen arms and their controls, a verdict, and the best model."""

import logging

from vitlab.calibration.arm_folders import check_store, copy_file
from vitlab.calibration.arms import BASELINE, NAMED, Arm, compared_arms, training_order
from vitlab.calibration.mask_files import MASKS_NAME
from vitlab.calibration.outcomes import Outcomes, validation_entries
from vitlab.calibration.shipping import Choice, choose
from vitlab.config.schema import Config
from vitlab.data.imageset import ImageSet
from vitlab.errors import VitlabError, unknown_name
from vitlab.models.checkpoints import CHECKPOINT_NAME, load_checkpoint
from vitlab.reports.calibration import calibration_report
from vitlab.reports.report import Report
from vitlab.runtime.job import Job
from vitlab.tasks.calibrate.arm_runner import ArmRunner
from vitlab.tasks.calibrate.start import starting_point
from vitlab.tasks.inputs.recipe import checked_recipe
from vitlab.tasks.train.fitting import Fitting

log = logging.getLogger(__name__)


def run(config: Config, job: Job) -> Report:
    checked_recipe(config)
    settings, start = config.calibration, starting_point(config, job)
    compared = compared_arms(settings, start.classifier.spec.feedback is not None)
    arms, named, fitting = training_order(compared), NAMED[settings.stages], Fitting(config, job)
    forced = _forced_arm(settings.ship or named.name, arms)
    runner = ArmRunner(start, settings, config.recipe, fitting, fitting.steps)
    if settings.reuse:
        check_store(settings.reuse)
    job.begin()
    log.info("Calibrating %s: %s.", start.classifier.spec.title, "; ".join(arm.title for arm in arms))
    outcomes = runner.outcomes(arms, forced)
    if runner.reused:
        job.note(f"Taken from {settings.reuse}: {'; '.join(arm.title for arm in runner.reused)}.")

    choice = _choice(outcomes, forced, named, start.splits.val)
    shipped = runner.model_path(choice.arm)
    temperature = fitting.steps.from_first(lambda: load_checkpoint(shipped).spec.temperature)
    if job.is_main:
        copy_file(shipped, job.path / CHECKPOINT_NAME)
        if named.stage == "dim" and named in outcomes:
            copy_file(runner.model_path(named.parent).with_name(MASKS_NAME), job.path / MASKS_NAME)
    return calibration_report(
        outcomes,
        [arm for arm in compared if arm in outcomes],
        choice,
        model=start.classifier.spec.title,
        splits=start.splits,
        split=start.split,
        folder=job.path,
        temperature=temperature,
        is_chosen=forced is None,
    )


def _forced_arm(name: str, arms: list[Arm]) -> Arm | None:
    choices: dict[str, Arm | None] = {"best": None, **{arm.name: arm for arm in arms}}
    if name not in choices:
        raise VitlabError(unknown_name("calibration.ship", name, choices))
    return choices[name]


def _choice(outcomes: Outcomes, forced: Arm | None, named: Arm, val: ImageSet | None) -> Choice:
    if forced is not None:
        if forced not in outcomes:
            raise VitlabError(
                f"calibration.ship: {forced.title} diverged; in a new folder, try a lower recipe.lr or "
                "calibration.ship=best"
            )
        return Choice(forced, [f"Shipped: {forced.title}, as calibration.ship says."])
    if val is not None:
        return choose(validation_entries(outcomes), val.in_words("val"))
    arm = next(arm for arm in (Arm((*named.stages, "fold_back")), named, BASELINE) if arm in outcomes)
    return Choice(arm, [f"Shipped: {arm.title}, unchecked, as there are no validation images to choose by."])
