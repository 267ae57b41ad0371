"""The collapse task: how few directions the features of one network use."""

from vitlab.config.schema import Config
from vitlab.data.probe import draw_images
from vitlab.errors import VitlabError
from vitlab.models.checksums import tensors_sha256
from vitlab.models.family import at_size_of
from vitlab.proxies.feature_proxy import AXES, FeatureProxy
from vitlab.proxies.spectra import feature_matrices, noise_like, spectrum
from vitlab.reports.collapse import collapse_report
from vitlab.reports.report import Report
from vitlab.runtime.job import Job
from vitlab.tasks.inputs.model import load_model
from vitlab.tasks.inputs.unread_settings import refuse_unread_settings, unread_by_collapse

MOST_INPUTS = 64  # every matrix is kept in memory


def run(config: Config, job: Job) -> Report:
    refuse_unread_settings(config, job, unread_by_collapse)
    settings, proxy = config.proxy, config.proxy.definition
    if not isinstance(proxy, FeatureProxy):
        raise VitlabError(f"proxy={settings.name} has no features; choose them with proxy.features")
    if settings.num_inputs > MOST_INPUTS or settings.sample_index != 0:
        raise VitlabError(f"proxy.num_inputs: collapse reads the first 1 to {MOST_INPUTS} images of the draw")
    model = load_model(config, job)
    if (arch := model.spec.arch) is None or model.spec.feedback is not None:
        raise VitlabError(
            f"{model.spec.title} has no named features; valid choices: a plain network of a family"
        )
    size, count = arch.geometry.img_size, settings.num_inputs
    probe = draw_images(config.dataset, count=count, size=size, seed=config.seed, noise=settings.noise)
    job.note(*probe.notes)
    job.record_input("images", tensors_sha256([probe.images]))
    features = feature_matrices(
        model.network.eval(), arch, at_size_of(arch, probe.images), proxy.feature_names
    )
    for name, matrices in features.items():
        if not all(matrix.isfinite().all() for matrix in matrices):
            raise VitlabError(f"the feature {name} of {model.spec.title} is not finite; check its weights")
    job.begin()

    found = {
        (name, axis): (spectrum(matrices, axis), spectrum(noise_like(matrices, config.seed), axis))
        for name, matrices in features.items()
        for axis in AXES
    }
    return collapse_report(found, arch.text, model.spec.trained)
