"""The classify task: a label for every image in a folder or an archive, or for one image."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path, PurePosixPath

import torch
from torch import Tensor

from vitlab.calibration.patch_relevance import cell_size, patch_relevance
from vitlab.config.schema import Config
from vitlab.data.decoding import UnreadableImageError
from vitlab.data.image_transform import ImageTransform
from vitlab.data.notes import counted
from vitlab.data.unlabelled import find_images
from vitlab.errors import VitlabError
from vitlab.models.classifier import Classifier
from vitlab.models.device_memory import BatchLimit
from vitlab.models.embeddings import with_embeddings
from vitlab.models.onnx_files import is_onnx, read_onnx
from vitlab.models.products import fastest_products
from vitlab.reports.classification import (
    FEATURES_FILE,
    MAPS_FOLDER,
    TABLE_FILE,
    THUMBNAIL,
    Answer,
    Classified,
    classification_report,
    relevance_picture,
    thumbnail,
    tile,
)
from vitlab.reports.report import Report, Tile
from vitlab.runtime.devices import Devices, choose_devices
from vitlab.runtime.job import Job
from vitlab.storage.atomic import atomic_file
from vitlab.storage.locations import user_path
from vitlab.tasks.inputs.model import load_model
from vitlab.tasks.use.class_naming import with_stated_classes
from vitlab.tasks.use.labelling import Labelling
from vitlab.tasks.use.predictions import class_names

log = logging.getLogger(__name__)
_STEM_LENGTH = 50  # letters of an image's name in that of its map; file systems take 255 bytes


def run(config: Config, job: Job) -> Report:
    settings, source = config.classify, config.dataset
    if source.name != "folder" or source.root is None:
        raise VitlabError(
            "dataset.root: classify reads files; give dataset.root=FOLDER, an archive or one image"
        )
    devices = _devices(config)
    model = _model(config, job)
    spec, device = model.spec, devices.of_process()
    transform, names = ImageTransform(**asdict(spec.preprocessing)), class_names(spec)
    forward, width = _forward(model, transform, device, settings.features), None
    if settings.features:
        with torch.no_grad():
            _, embeddings = forward(torch.zeros(1, *spec.preprocessing.input_shape, dtype=torch.uint8))
        width = None if embeddings is None else embeddings.shape[1]
    began, maps_folder = time.perf_counter(), job.path / MAPS_FOLDER
    files = find_images(source.root, source.bit_depth or spec.bit_depth, maps_folder)
    job.note(*files.notes)
    job.record_input("images", files.fingerprint())
    listing_seconds = time.perf_counter() - began
    job.begin()
    written = {TABLE_FILE: True, FEATURES_FILE: settings.features, MAPS_FOLDER: settings.explain}
    job.folder.check_free(name for name, is_wanted in written.items() if is_wanted)
    job.say_device(devices.describe())
    log.info("Classifying %s with %s.", counted(len(files.names), "image"), spec.in_words)

    began = time.perf_counter()
    labelling = Labelling(files, transform, forward, names, spec.temperature, width, settings)
    tally, earlier = labelling.write(job.path, devices.data_workers(config.trainer.workers))
    pictures = list(_pictures(labelling, tally.least_certain[: settings.pictures]))
    rate = (tally.rows - earlier) / (listing_seconds + time.perf_counter() - began)
    maps = list(_maps(labelling, tally.least_certain[: settings.explain], model, device, maps_folder))
    if tally.has_16_bits:
        job.note(*files.surveyed.notes)
    result = Classified(spec, names, files.names, tally, pictures, maps, width, rate or None)
    return classification_report(result, job.path)


def _devices(config: Config) -> Devices:
    accelerator = config.trainer.accelerator
    if is_onnx(config.checkpoint):
        if accelerator not in ("auto", "cpu"):
            raise VitlabError(
                f"trainer.accelerator={accelerator}: an ONNX file runs on the CPU; give model.ckpt"
            )
        accelerator = "cpu"
    devices = choose_devices(accelerator, config.trainer.devices)
    if devices.processes > 1:
        raise VitlabError(
            f"trainer.devices={config.trainer.devices}: classify runs on one device; give 1 or [INDEX]"
        )
    return devices


def _model(config: Config, job: Job) -> Classifier:
    """Return the model, with the names that `dataset.classes` gives it, if it can do what is asked."""
    settings = config.classify
    if config.checkpoint is None and config.backbone.name is None:
        raise VitlabError(
            "there are no weights to classify with; valid choices: checkpoint=FILE, backbone.name=NAME"
        )
    model = _onnx_model(config, job) if is_onnx(config.checkpoint) else load_model(config, job)
    spec = model.spec
    if not spec.num_classes and (settings.explain or not settings.features):
        raise VitlabError(
            f"{spec.title}: has no head, so it has no labels to give or explain; classify.features=true "
            "alone writes its embeddings, and +experiment=transfer trains a head"
        )
    spec = with_stated_classes(spec, "dataset.classes", config.dataset.classes, job)
    if not spec.trained:
        job.note("Warning: the weights are untrained, so the results mean nothing.")
    elif spec.num_classes and spec.temperature == 1:
        job.note("The model has no fitted temperature, so its confidences may be too high or too low.")
    if spec.is_supernet:
        job.note("No arch is given, so the whole supernet is used.")
    return replace(model, spec=spec)


def _onnx_model(config: Config, job: Job) -> Classifier:
    path, way_out = user_path(str(config.checkpoint)), "give model.ckpt or model.safetensors"
    changed = [
        key for key in sorted(job.spec.stated_keys) if key.split(".")[0] in ("arch", "backbone", "supernet")
    ]
    if changed:
        raise VitlabError(f"{changed[0]}: cannot change an ONNX file; leave it out, or {way_out}")
    model = read_onnx(path)
    if config.classify.explain:
        raise VitlabError(f"classify.explain: an ONNX file gives no gradients; {way_out}")
    if config.classify.features and model.spec.num_classes:
        raise VitlabError(f"classify.features: this ONNX file gives only logits; {way_out}")
    job.record_input("checkpoint", path)
    job.note(*model.notes)
    return model


def _forward(
    model: Classifier, transform: ImageTransform, device: torch.device, features: bool
) -> Callable[[Tensor], tuple[Tensor, Tensor | None]]:
    """Return a function from uint8 pixels to the logits and any embeddings, both on the CPU."""
    network = model.network.to(device).eval()
    both = with_embeddings(model) if features else None
    limit = BatchLimit()

    def forward(pixels: Tensor) -> tuple[Tensor, Tensor | None]:
        logits, embeddings = zip(*limit.in_parts(one_pass, pixels), strict=True)
        return torch.cat(logits), None if both is None else torch.cat(embeddings)

    def one_pass(pixels: Tensor) -> tuple[Tensor, Tensor | None]:
        images = transform.normalised(pixels.to(device))
        with fastest_products(device):
            if both is None:
                return network(images).cpu(), None
            logits, embeddings = both(images)
        return logits.cpu(), embeddings.cpu()

    return forward


def _pictures(labelling: Labelling, answers: Sequence[Answer]) -> Iterator[Tile]:
    files = labelling.files
    for answer in answers:
        with suppress(UnreadableImageError):  # it was moved during the run, and its row stands
            yield tile(
                thumbnail(files.image(answer.row, THUMBNAIL)),
                files.names[answer.row],
                answer,
                labelling.names,
            )


def _maps(
    labelling: Labelling, answers: Sequence[Answer], model: Classifier, device: torch.device, folder: Path
) -> Iterator[Tile]:
    """Write each answer's relevance map, and yield it for the page."""
    files, transform = labelling.files, labelling.transform
    for rank, answer in enumerate(answers, 1):
        try:
            path, pixels = files.names[answer.row], transform.pixels(files.image(answer.row))
        except UnreadableImageError:
            continue
        images, labels = (
            transform.normalised(pixels[None].to(device)),
            torch.tensor(answer.classes[:1], device=device),
        )
        cell = cell_size(model.network, images)
        relevance = patch_relevance(model.network, images, labels, cell)[0].cpu()
        picture = relevance_picture(pixels.numpy(), relevance.numpy(), cell)
        name = f"{rank:0{len(str(len(answers)))}}_{PurePosixPath(path).stem[:_STEM_LENGTH]}.png"
        with atomic_file(folder / name) as file:
            picture.save(file, "PNG")
        yield tile(picture, path, answer, labelling.names)
