import math
from functools import partial

import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback
from timm.scheduler import StepLRScheduler
from torch.optim import SGD, lr_scheduler

from tests.training.small_runs import ARCH, dark_and_bright, fit, flat, recipe
from vitlab.models.classifier import from_arch
from vitlab.training.classifier import ClassifierModule
from vitlab.training.optimization import Optimization
from vitlab.training.resuming import EpochCheckpoints, ResumeFiles

PLAN = recipe(epochs=3, lr=0.1, min_lr=0.02, pretrained_lr_scale=0.25)  # two steps an epoch
HALVING = [0.1, 0.1, 0.05, 0.05, 0.025, 0.025]
SCHEDULES = {
    "by step": ((partial(lr_scheduler.StepLR, step_size=2, gamma=0.5), "step"), HALVING),
    "by epoch": ((partial(lr_scheduler.MultiStepLR, milestones=[1, 2], gamma=0.5), "epoch"), HALVING),
    "timm": ((partial(StepLRScheduler, decay_t=1, decay_rate=0.5), "epoch"), HALVING),
    "plateau": (
        (partial(lr_scheduler.ReduceLROnPlateau, factor=0.5, patience=0, threshold=0.99), "epoch", "loss"),
        [0.1] * 4 + [0.05] * 2,
    ),
    "with a floor": (
        (lr_scheduler.CosineAnnealingLR, "step"),
        [0.02 + 0.04 * (1 + math.cos(math.pi * step / 6)) for step in range(6)],
    ),
}


def with_slow_blocks(schedule, steps):
    network = from_arch(ARCH, seed=0).network
    slow = {name for name, _ in network.named_parameters() if name.startswith("blocks.")}
    module = ClassifierModule(network, PLAN, steps, slow)
    module.optimization = Optimization(partial(SGD, momentum=0.9), *schedule)
    return module


@pytest.mark.parametrize(("schedule", "expected"), SCHEDULES.values(), ids=SCHEDULES)
def test_rates_groups_and_continuing_under_any_scheduler(tmp_path, schedule, expected):
    seen, path = [], tmp_path / "resume.ckpt"

    def keep(trainer, module, optimizer):
        group = {id(p): group for group in optimizer.param_groups for p in group["params"]}
        head, block = module.network.head, next(module.network.blocks.parameters())
        seen.append([group[id(head.weight)]["lr"], group[id(block)]["lr"]])
        assert [group[id(p)]["weight_decay"] for p in (head.weight, head.bias)] == [0.05, 0]

    train = partial(fit, PLAN, dark_and_bright(8), partial(with_slow_blocks, schedule))
    undisturbed = train(callbacks=LambdaCallback(on_before_optimizer_step=keep))
    torch.testing.assert_close(torch.tensor(seen), torch.tensor([[rate, rate / 4] for rate in expected]))

    def stop(trainer, *_):
        if trainer.global_step == 5:
            raise InterruptedError

    saving = {"plugins": [ResumeFiles()], "enable_checkpointing": True}
    with pytest.raises(InterruptedError):
        train(
            callbacks=[EpochCheckpoints(path, lambda: None), LambdaCallback(on_train_batch_end=stop)],
            **saving,
        )
    continued = train(callbacks=[EpochCheckpoints(path, lambda: None)], ckpt_path=path, **saving)
    assert torch.equal(flat(continued.network), flat(undisturbed.network))
