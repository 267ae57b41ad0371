"""The images of a tailoring run: those to score on, to tune on, and to measure the winner on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vitlab.calibration.diagnostics_samples import of_each_class, spread_order
from vitlab.config.schema import Config
from vitlab.data.class_matching import IMAGENET_CLASSES
from vitlab.data.contents import bit_depth_of, digests, readable, with_bit_depth
from vitlab.data.held_out import History, Splits, with_test_split
from vitlab.data.imagenet import has_imagenet_classes
from vitlab.data.imageset import ImageSet, digest_of
from vitlab.data.layouts.names import composed
from vitlab.data.splits import SplitReader, open_for_probing
from vitlab.errors import VitlabError
from vitlab.models.model_spec import ModelSpec
from vitlab.models.pretrained.sources import Source
from vitlab.runtime.job import Job
from vitlab.tasks.inputs.model_history import history_of
from vitlab.tasks.inputs.splits import evaluated_images, training_splits

MAX_TRAINING_IMAGES = 250_000  # each has a row of targets in memory
AGREEMENT_IMAGES = 128


@dataclass(frozen=True)
class Images:
    sample: ImageSet  # what the search scores on, in a seeded order
    splits: Splits | None  # None where the backbone's own head is kept, and nothing is learnt
    final: ImageSet | None  # read once, at the end
    final_split: str
    num_classes: int
    classes: tuple[str, ...] | None
    history: History
    caveats: tuple[str, ...] = ()


def probe_sample(train: ImageSet, wanted: int | None, seed: int) -> ImageSet:
    """Return about `wanted` images, equally many of each class as far as it has them."""
    sizes = np.bincount(train.labels)
    total = wanted or min(2000, max(500, 10 * len(set(train.labels))))
    each = next((n for n in range(2, total) if sizes.clip(max=n).sum() >= total), total)
    sample = train.subset(of_each_class(train.labels, each, seed))
    return sample.subset(spread_order(sample.labels, seed))


def heads_that_fit(sources: Sequence[Source], config: Config) -> list[Source]:
    """Return the backbones whose own heads can be kept: those that know the classes, if there are any."""
    if config.tailor.epochs:
        return []
    reader = SplitReader(config.dataset, config.seed)
    headed = [source for source in sources if source.spec.class_count and not source.spec.head_layers]
    if reader.store.splits:
        images = reader.stored(reader.store.splits[-1])
        headed = [source for source in headed if _knows(source.spec, images)]
    elif not headed:
        raise VitlabError("dataset: has no labels, and no backbone has a head of its own to keep")
    return [source for source in headed if source.spec.class_count == headed[0].spec.class_count]


def _knows(spec: ModelSpec, images: ImageSet) -> bool:
    if spec.class_count == IMAGENET_CLASSES and (
        has_imagenet_classes(images) or len(images.classes) == IMAGENET_CLASSES
    ):
        return spec.classes is None or has_imagenet_classes(images) or images.classes == spec.classes
    return {*map(composed, images.classes)} <= {*map(composed, spec.classes or ())}


def images_to_learn_from(sources: Sequence[Source], config: Config, job: Job) -> Images:
    history = history_of(config, *(source.spec for source in sources))
    splits = with_test_split(
        training_splits(config, job, history), config.dataset.val_fraction, config.seed, history
    )
    job.note(*splits.train.notes)
    if len(splits.train) > MAX_TRAINING_IMAGES:
        raise VitlabError(
            f"dataset: has {len(splits.train):,} training images, and tailoring takes at most "
            f"{MAX_TRAINING_IMAGES:,}; tailor on a part, then continue with +experiment=transfer"
        )
    caveats = list(splits.left_out.values())
    if splits.val and not splits.test:
        caveats.append("These images also chose the model, so the figure leans high; a test split would not.")
    sample, classes = probe_sample(splits.train, config.proxy.images, config.seed), splits.train.classes
    final = splits.test or splits.val
    return Images(sample, splits, final, splits.reported, len(classes), classes, history, tuple(caveats))


def images_for_own_head(sources: Sequence[Source], config: Config, job: Job) -> Images:
    spec = sources[0].spec
    history = history_of(config, *(source.spec for source in sources))
    pool = open_for_probing(config.dataset, config.seed)
    sample = pool.subset(
        np.random.default_rng(config.seed)
        .permutation(len(pool))[: config.proxy.images or AGREEMENT_IMAGES]
        .tolist()
    )
    sample = readable(sample, config.dataset.skip_unreadable)
    sample = with_bit_depth(sample, config.dataset.bit_depth or history.bit_depth or bit_depth_of(sample))
    job.note(*sample.notes)
    job.record_input("sample (pixels)", f"{digest_of(digests(sample).tobytes()):016x}")
    if not SplitReader(config.dataset, config.seed).store.splits:
        return Images(sample, None, None, "test", spec.class_count, spec.classes, history)
    (split, final, _), _ = evaluated_images(config, job, spec, history)
    shared = int(np.isin(digests(final), digests(sample)).sum())
    caveats = (
        [f"{shared:,} of these images were also in the search's sample, without their labels."]
        if shared
        else []
    )
    return Images(sample, None, final, split, spec.class_count, final.classes, history, tuple(caveats))
