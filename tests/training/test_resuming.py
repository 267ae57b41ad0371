import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback

from tests.training.small_runs import dark_and_bright, fit, flat, recipe
from vitlab.errors import VitlabError
from vitlab.training.resuming import EpochCheckpoints, ResumeFiles


class StoppedError(Exception):
    pass


@pytest.mark.parametrize(("workers", "validates"), [(0, True), (1, False)])
def test_a_run_stopped_twice_ends_like_an_undisturbed_one(tmp_path, workers, validates):
    plan = recipe(epochs=4, warmup_epochs=1, device_batch_size=3, mixup=0.8, cutmix=1)
    images, path = dark_and_bright(11), tmp_path / "resume.ckpt"

    def attempt(stop_at=None):
        def stop(trainer, *_):
            if trainer.global_step == stop_at:
                raise StoppedError

        return fit(
            plan,
            images,
            val=images if validates else None,
            workers=workers,
            ckpt_path=path if path.exists() else None,
            callbacks=[EpochCheckpoints(path, lambda: None), LambdaCallback(on_train_batch_end=stop)],
            plugins=[ResumeFiles()],
            enable_checkpointing=True,
        )

    for step in (4, 8):
        with pytest.raises(StoppedError):
            attempt(step)
    undisturbed = fit(plan, images, val=images if validates else None)
    for continued in (attempt(), attempt()):  # the second has no epoch left
        assert torch.equal(flat(continued.network), flat(undisturbed.network))
        assert [row[:-1] for row in continued.history] == [row[:-1] for row in undisturbed.history]


def test_a_failed_write_leaves_the_checkpoint_before_it(tmp_path):
    files, path = ResumeFiles(), tmp_path / "resume.ckpt"
    files.save_checkpoint({"epoch": 1}, path)
    with pytest.raises(TypeError, match="pickle"):
        files.save_checkpoint({"epoch": (number for number in [2])}, path)
    assert files.load_checkpoint(path)["epoch"] == 1
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"vitlab_resume_format": 2}, "format 2, from a newer vitlab"),
        ({"state_dict": {}}, "not vitlab's training state"),
        ({"vitlab_resume_format": 1, "hook": StoppedError()}, "could run code.*delete it"),
    ],
)
def test_other_files_are_refused(tmp_path, content, cause):
    torch.save(content, path := tmp_path / "resume.ckpt")
    with pytest.raises(VitlabError, match=f"resume.ckpt.*{cause}"):
        ResumeFiles().load_checkpoint(path)
