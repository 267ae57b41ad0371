"""The distill task matches a teacher's logits to the images' classes by name."""

from dataclasses import replace

import torch

import vitlab
from tests.e2e.commands import run_here
from tests.e2e.training_runs import STUDENT, on_pictures
from vitlab.models.checkpoints import save_checkpoint
from vitlab.models.classifier import from_arch


def distil(folder, classes):
    """The teacher, at twice the student's size, always answers its first class."""
    teacher = from_arch(vitlab.parse_architecture("autoformer:d16:h1:r2:i32:p8:c3"), seed=0)
    teacher.network.head.bias.data = torch.tensor([9.0, 0, 0])
    save_checkpoint(
        folder / "teacher.ckpt", replace(teacher, spec=replace(teacher.spec, classes=classes, trained=True))
    )
    recipe = (
        "recipe=distill_logits_cpu",
        "recipe.distillation.logit_weight=1",
        "recipe.keep=last",
        "recipe.lr=0.03",
    )
    keys = "+experiment=distill", f"arch={STUDENT}", "checkpoint=teacher.ckpt", *on_pictures(folder)
    return run_here(*keys, *recipe, "recipe.epochs=6", "hydra.run.dir=run", cwd=folder)


def test_the_student_learns_the_teachers_answer_by_its_name(tmp_path):
    distil(tmp_path, ("b", "c", "a")).succeeded()
    student = vitlab.load(tmp_path / "run/model.ckpt")
    assert student.spec.classes == ("a", "b")
    assert (student(torch.zeros(1, 3, 16, 16)).softmax(1)[0, 1] > 0.8).item()


def test_a_teacher_that_lacks_a_class_is_refused(tmp_path):
    distil(tmp_path, ("b", "c", "d")).refused("does not know (a)", "+experiment=transfer")
