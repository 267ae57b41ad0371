"""The transfer task: retraining that starts from trained weights, at a new size and with a new head."""

from vitlab.config.schema import Config
from vitlab.errors import VitlabError
from vitlab.reports.report import Report
from vitlab.runtime.job import Job
from vitlab.tasks.train import retrain


def run(config: Config, job: Job) -> Report:
    if config.checkpoint is None and (config.backbone.name is None or not config.backbone.pretrained):
        raise VitlabError(
            "there are no trained weights to transfer; valid choices: checkpoint=FILE, "
            "backbone.name=NAME with backbone.pretrained=true, or +experiment=retrain to start from scratch"
        )
    return retrain.run(config, job)
