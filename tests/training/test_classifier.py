import math
from functools import partial

import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback

from tests.training.small_runs import ARCH, UNAUGMENTED, dark_and_bright, fit, flat, recipe
from vitlab.models.autoformer.modules import AutoFormer
from vitlab.training.classifier import ClassifierModule, DivergedError


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
def test_it_learns(precision):
    images, plan = dark_and_bright(12), recipe(epochs=4, lr=3e-2, **UNAUGMENTED)
    first, *_, last = fit(plan, images, val=images, precision=precision).history
    assert last.loss < first.loss / 2
    assert (last.epoch, last.val_top1, last.val_top5) == (4, 100, None)


def test_accumulated_gradients_are_those_of_the_whole_batch():
    def gradients(device_batch_size):
        found = []

        def keep(trainer, module, optimizer):
            found.append(module.network.head.weight.grad.clone())

        # Steps of 7, 7 and 4 images: the passes are uneven, and the last step has fewer.
        plan = recipe(epochs=1, batch_size=7, device_batch_size=device_batch_size, drop_path=0, **UNAUGMENTED)
        fit(plan, dark_and_bright(18), callbacks=LambdaCallback(on_before_optimizer_step=keep))
        return torch.stack(found)

    torch.testing.assert_close(gradients(3), gradients(7), atol=1e-4, rtol=1e-3)


def test_an_epochs_loss_is_the_mean_over_its_images():
    def loss(batch_size):
        plan = recipe(epochs=1, batch_size=batch_size, lr=1e-12, drop_path=0, **UNAUGMENTED)
        return fit(plan, dark_and_bright(8)).history[0].loss

    assert loss(5) == pytest.approx(loss(8), rel=1e-6)


def test_the_rate_is_scaled_warms_up_and_follows_a_cosine():
    rates = []
    keep = LambdaCallback(on_before_optimizer_step=lambda _, __, o: rates.append(o.param_groups[1]["lr"]))
    plan = recipe(epochs=3, warmup_epochs=1, lr=1e-3, lr_batch_size=2, warmup_lr=0, min_lr=1e-4)
    fit(plan.model_copy(update={"device_batch_size": 2}), dark_and_bright(8), callbacks=keep)
    cosine = [1e-4 + 1.9e-3 * (1 + math.cos(math.pi * step / 6)) / 2 for step in range(2, 6)]
    assert rates == pytest.approx([0, 1e-3, *cosine])


def test_biases_norms_the_class_token_and_positions_do_not_decay():
    network = AutoFormer(ARCH)
    groups = ClassifierModule(network, recipe(), 1).configure_optimizers().param_groups
    decay = {id(parameter): group["weight_decay"] for group in groups for parameter in group["params"]}
    for name, parameter in network.named_parameters():
        exempt = "norm" in name or name.endswith("bias") or name in ("cls_token", "pos_embed")
        assert decay[id(parameter)] == (0 if exempt else 0.05), name


def test_workers_do_not_change_the_weights():
    plan, images = recipe(mixup=0.8, cutmix=1, repeats=3), dark_and_bright(11)
    assert torch.equal(flat(fit(plan, images).network), flat(fit(plan, images, workers=2).network))


def test_bad_weights_after_an_epochs_last_step_are_caught():
    def spoil(trainer, module, optimizer):
        if trainer.global_step == 3:
            module.network.head.bias.grad.fill_(math.nan)

    with pytest.raises(DivergedError, match=r"weights are not finite after step 4 \(epoch 2\)"):
        fit(recipe(), dark_and_bright(8), callbacks=LambdaCallback(on_before_optimizer_step=spoil))


def test_compiling_traces_the_network_and_keeps_its_keys(monkeypatch):
    graphs = []

    def backend(graph, inputs):  # the real one needs a C++ compiler and a minute
        graphs.append(graph)
        return graph

    def compiled(steps):
        module = ClassifierModule(AutoFormer(ARCH), plan, steps)
        module.compile_loss()
        return module

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    plan, images = recipe(drop_path=0), dark_and_bright(8)
    network, eager = fit(plan, images, compiled).network, fit(plan, images).network
    assert len(graphs) == 1
    torch.testing.assert_close(network.state_dict(), eager.state_dict())
