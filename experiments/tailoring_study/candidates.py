"""Fine-tunes a seeded sample of one budget's candidates, and writes the table of `benchmark=tailoring`."""

import sys
from functools import partial
from operator import itemgetter
from random import Random
from unittest import mock

import torch

from experiments.tailoring_study.runs import WORK, images_of
from vitlab import cli
from vitlab.benchmarks.published import TAILORING_TABLE
from vitlab.data.squares import Resizer
from vitlab.proxies.pretrained.features import Cutter
from vitlab.reports.report import Report
from vitlab.reports.tables import Table, write_csv
from vitlab.spaces.pretrained.architecture import PretrainedArch
from vitlab.tasks.tailor import task
from vitlab.tasks.tailor.delivery import logits_of
from vitlab.tasks.tailor.tuner import Tuner

COUNT, EPOCHS, BUDGET = 40, 4, 150e6
LEAST_SHARE = 0.6  # of the budget, so that cost alone does not rank them


class TuningEach(task.Tailoring):
    """A tailoring run with no search: every candidate of a sample gets the same fine-tune."""

    def sample(self) -> list[PretrainedArch]:
        rng, repairer, found = Random(0), self.space.repairer(self.budget), {}
        while len(found) < COUNT:
            if (arch := repairer.repair(self.space.draw(rng), rng)) and arch.macs >= LEAST_SHARE * BUDGET:
                found[arch] = None
        return list(found)

    def run(self) -> Report:
        cutter = Cutter(Resizer(self.images.sample, 256, self.pictures / "sample"))
        tuner, test = Tuner(self.images, cutter, self.fitting, self.steps, self.device), self.images.final
        assert test is not None

        def measure(name: str, arch: PretrainedArch) -> dict[str, float]:
            tuner.tuned(name, partial(tuner.start, arch), EPOCHS)
            model = tuner.saved(name)
            right = logits_of(model.network, model.spec.preprocessing, test, self.device).argmax(
                1
            ) == torch.tensor(test.labels)
            return {"accuracy": 100 * int(right.sum()) / len(test)}

        rows = []
        for number, arch in enumerate(self.sample()):
            name = f"candidate{number}"
            accuracy = self.steps.once(f"{name}.json", partial(measure, name, arch), itemgetter("accuracy"))
            self.steps.within(name).discard("model.ckpt")
            rows.append((arch.text, arch.params, arch.macs, accuracy))
        write_csv(TAILORING_TABLE, Table("", ("arch", "params", "flops", "accuracy"), rows))
        return Report("Fine-tuned candidates", {"n": len(rows)})


def main() -> None:
    keys = [f"dataset.root={images_of('cifar20')}", f"search.max_flops={BUDGET:.0f}", "tailor.minutes=null"]
    keys.append("supernet.pooling=[cls,mean,both]")
    command = ["vitlab", "+experiment=tailor", *keys, "logger=none", f"hydra.run.dir={WORK / 'candidates'}"]
    with mock.patch.object(task, "Tailoring", TuningEach), mock.patch.object(sys, "argv", command):
        cli.main()


if __name__ == "__main__":
    main()
