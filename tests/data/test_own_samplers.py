"""Which images of a data module's data set belong to a split, under a sampler of the user's own."""

from types import SimpleNamespace

import pytest
import torch
from lightning import LightningDataModule
from torch.utils.data import DataLoader, Sampler, TensorDataset

from vitlab.data.module import OwnTrainingData
from vitlab.data.own import ModuleStore
from vitlab.errors import VitlabError


class Draws(Sampler):
    """`count` random indices below `end`."""

    def __init__(self, count, end):
        self.count, self.end = count, end

    def __iter__(self):
        return iter(torch.randperm(self.end)[: self.count].tolist())

    def __len__(self):
        return self.count


def store(sampler):
    class Module(LightningDataModule):
        def train_dataloader(self):
            return DataLoader(
                TensorDataset(torch.rand(20, 3, 4, 4), torch.arange(20) % 2), 4, sampler=sampler
            )

        val_dataloader = train_dataloader

    return ModuleStore(SimpleNamespace(name="own", instantiate=lambda *_: Module()), seed=0)


def test_the_training_split_holds_all_that_a_random_sampler_may_draw():
    assert store(Draws(5, 20)).read("train").keys == tuple(range(20))
    assert store(Draws(8, 8)).read("train").keys == tuple(range(8))


def test_a_changing_validation_split_is_refused():
    with pytest.raises(VitlabError, match="val_dataloader draws other images each time"):
        store(Draws(5, 20)).read("val")


def test_a_later_draw_outside_the_split_is_refused():
    images = store(sampler := Draws(8, 8)).read("train")
    order = OwnTrainingData._order
    assert sorted(order(SimpleNamespace(images=images), 1)) == list(range(8))
    sampler.count = sampler.end = 9
    with pytest.raises(VitlabError, match="drew image 8"):
        order(SimpleNamespace(images=images), 1)
