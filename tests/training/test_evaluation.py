import pytest
import torch
from lightning import Trainer
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torchmetrics.functional.classification import multiclass_accuracy

from vitlab.training.evaluation import evaluate


def measured(logits, labels, order=None):
    """The "images" are the logits. Dropout would show a network left in training mode."""
    order = torch.arange(len(labels)) if order is None else torch.tensor(order)
    loader = DataLoader(TensorDataset(logits[order], labels[order], order), batch_size=4)
    off = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar"), False)
    return evaluate(nn.Dropout(0.9), loader, Trainer(accelerator="cpu", **off))


def drawn(count, classes):
    generator = torch.Generator().manual_seed(0)
    return torch.randn(count, classes, generator=generator), torch.randint(
        classes, (count,), generator=generator
    )


def test_figures_agree_with_torchmetrics():
    logits, labels = drawn(51, 9)
    accuracy = measured(logits, labels)
    expected = [100 * float(multiclass_accuracy(logits, labels, 9, "micro", top_k=k)) for k in (1, 5)]
    assert [accuracy.n, accuracy.top1, accuracy.top5] == pytest.approx([51, *expected])


def test_repeats_count_once_and_results_come_in_index_order():
    logits, labels = drawn(5, 9)
    accuracy = measured(logits, labels, order=[4, 2, 0, 3, 1, 0, 4])
    assert accuracy.n == 5
    assert torch.equal(accuracy.predictions, logits.argmax(1)) and torch.equal(accuracy.labels, labels)


@pytest.mark.parametrize(("classes", "has_top5"), [(2, False), (5, False), (6, True)])
def test_top5_needs_six_classes(classes, has_top5):
    assert (measured(*drawn(1, classes)).top5 is not None) == has_top5


def test_logits_that_are_not_finite_are_wrong():
    accuracy = measured(torch.full((2, 6), torch.nan), torch.tensor([0, 1]))
    assert (accuracy.top1, accuracy.top5, accuracy.predictions.tolist()) == (0, 0, [-1, -1])
