"""tailor.calibrate: a calibration of the tuned winner, by the arms that leave its cost as it is."""

from collections.abc import Callable
from functools import partial
from operator import itemgetter

from vitlab.calibration.arms import BASELINE, compared_arms, training_order
from vitlab.calibration.outcomes import validation_entries
from vitlab.calibration.shipping import choose
from vitlab.config.calibration import CalibrationConfig
from vitlab.config.schema import Config
from vitlab.errors import VitlabError
from vitlab.models.checkpoints import load_checkpoint
from vitlab.models.classifier import Classifier
from vitlab.spaces.pretrained.architecture import PretrainedArch
from vitlab.storage.checksums import value_sha256
from vitlab.tasks.calibrate.arm_runner import ArmRunner
from vitlab.tasks.calibrate.start import Start
from vitlab.tasks.tailor.finals import Finals
from vitlab.tasks.tailor.images import Images
from vitlab.tasks.tailor.plan import EXPORT_SECONDS
from vitlab.tasks.tailor.tuner import WARM_UP, Tuned
from vitlab.training.tuning import SHIFT, rate_share

EXTRAS = ("mixup", "self_distillation", "averaging")
RATE = 0.1  # of a stage, as a share of the fine-tune's
LENGTH = 0.25  # likewise
ARM_COST = 1.5  # an arm's epoch with its teacher and its evaluations, as a multiple of the fine-tune's


def check_calibration(config: Config, images: Images) -> None:
    if config.tailor.calibrate and not (config.tailor.epochs and images.splits and images.splits.val):
        raise VitlabError(
            "tailor.calibrate=true trains further and chooses on validation images, so it needs some, and "
            "tailor.epochs above 0"
        )
    if config.tailor.calibrate and config.tailor.controls:
        raise VitlabError(
            "tailor.calibrate=true would give the winner more training than tailor.controls gives its "
            "rivals; choose one of them"
        )


def finisher(finals: Finals) -> Callable[[PretrainedArch], Classifier]:
    """Return what turns a finalist into the run's model."""
    return partial(_calibrated, finals) if finals.settings.calibrate else finals.finish


def _calibrated(finals: Finals, arch: PretrainedArch) -> Classifier:
    model, tuner, tailor = finals.finish(arch), finals.tuner, finals.settings
    splits, steps = tuner.images.splits, tuner.steps.within(f"calibration-{value_sha256(arch.text)[:8]}")
    assert splits and splits.val
    settings = CalibrationConfig.model_validate(
        {"stages": "dim", "extras": EXTRAS, "layer_decay": tailor.layer_decay, "scale_lr": True}
    )
    tuning, tuned_epochs = finals.finished[arch].seconds, max(1, finals.epochs[arch])
    arms, epochs = training_order(compared_arms(settings)), max(1, round(LENGTH * tuned_epochs))
    needed = ARM_COST * (len(arms) - 1) * tuning * epochs / tuned_epochs + EXPORT_SECONDS
    # The answer is saved, so that a continued run takes the same path.
    if not steps.once(
        "runs.json", lambda: {"runs": tuning > 0 and needed <= finals.clock.left}, itemgetter("runs")
    ):
        finals.job.note("tailor.minutes left no time for the calibration.")
        return model
    changes = {"epochs": epochs, "warmup_epochs": WARM_UP * epochs, "lr": RATE * tuner.config.recipe.lr}
    augmentation = {"shift": SHIFT, "min_crop": 1, "auto_augment": None, "erasing": 0}
    recipe = tuner.config.recipe.model_copy(update=changes | augmentation)
    start = Start(model, splits, "val", rate_share=rate_share(model.network.get_submodule("blocks")))
    runner = ArmRunner(start, settings, recipe, tuner.fitting, steps)
    choice = choose(validation_entries(runner.outcomes(arms)), splits.val.in_words("val"))
    finals.job.note(f"Calibration. {choice.reasons[0]}")
    if choice.arm == BASELINE:
        return model
    model = load_checkpoint(runner.model_path(choice.arm))
    finals.finished[arch] = Tuned(*tuner.validated(model), tuning)
    return model
