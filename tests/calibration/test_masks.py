import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader, TensorDataset

from tests.calibration.networks import CLASSES, DEPTH, backbone, batch, quiet_trainer, stirred
from vitlab.calibration.class_relevance import chosen_rows, class_relevance
from vitlab.calibration.mask_files import load_masks, save_masks
from vitlab.calibration.masks import Masks, class_masks, kept_dimensions, shuffled
from vitlab.calibration.relevance import relevance
from vitlab.calibration.settings import DimensionSettings
from vitlab.errors import VitlabError


def chosen_by_hand(rows, label, settings):
    """Indices, from (index, label, confidence)."""
    own = sorted(row for row in rows if row[1] == label)
    confident = [row for row in own if row[2] > settings.confidence]
    others = sorted((row for row in own if row not in confident), key=lambda row: -row[2])
    return [row[0] for row in (confident + others)[: settings.images]]


@given(
    st.lists(st.tuples(st.integers(0, 2), st.sampled_from([0.3, 0.5, 0.9, 0.95, 1])), max_size=20),
    st.randoms(),
)
def test_confident_images_come_first_in_any_order(images, rng):
    rows, settings = [(index, *image) for index, image in enumerate(images)], DimensionSettings(images=3)
    rng.shuffle(rows)
    candidates = torch.tensor(rows, dtype=torch.float64).view(-1, 3)
    expected = [index for label in range(3) for index in chosen_by_hand(rows, label, settings)]
    assert candidates[chosen_rows(candidates, settings), 0].tolist() == expected


@pytest.mark.parametrize("batch_size", [3, 64])
def test_class_means_are_those_of_the_chosen_right_images(batch_size):
    network, (images, _) = stirred(backbone("plain").network, 0.5), batch(60, torch.float32)
    confidence, labels = network(images).detach().softmax(1).max(1)
    labels[::7] = (labels[::7] + 1) % CLASSES
    settings = DimensionSettings(images=3, confidence=float(confidence.quantile(0.9)))
    loader = DataLoader(TensorDataset(images, labels, torch.arange(60)), batch_size)
    trainer = quiet_trainer(inference_mode=False)
    found = class_relevance(
        network, loader, trainer, classes=CLASSES + 1, layers=[1, DEPTH], settings=settings
    )
    vectors = relevance(network, images, labels, [1, DEPTH]).dimensions
    right = [(i, int(labels[i]), float(confidence[i])) for i in range(60) if i % 7]
    assert found.images.max() == 3 and 0 < found.confident.sum() < found.images.sum()
    for label in range(CLASSES + 1):
        rows = vectors[chosen_by_hand(right, label, settings)]
        assert found.images[label] == len(rows)
        torch.testing.assert_close(found.mean[label], rows.sum(0) / max(1, len(rows)))


def test_both_rules_and_a_class_without_images():
    means, images = (
        torch.tensor([[9.0, -8, 1, 2, 1], [1, 1, 1, 1, 1], [0, 0, 0, 0, 0]]),
        torch.tensor([5, 1, 0]),
    )
    assert kept_dimensions(means, images).int().tolist() == [[1, 0, 0, 1, 0], [1, 1, 0, 0, 0], [1] * 5]
    assert kept_dimensions(means, images, "mean").int().tolist() == [[1, 0, 1, 1, 1], [1] * 5, [1] * 5]
    assert kept_dimensions(means, images, keep=0.001).sum(1).tolist() == [1, 1, 5]


def test_random_masks_keep_their_sizes_and_differ_between_classes():
    masks = torch.arange(64) < torch.tensor([20, 20, 64])[:, None]
    random = shuffled(masks, 0)
    assert random.sum(1).tolist() == [20, 20, 64]
    assert not torch.equal(random[0], random[1]) and torch.equal(random, shuffled(masks, 0))


def test_a_trainer_in_inference_mode_is_refused():
    with pytest.raises(VitlabError, match="inference_mode=False"):
        class_masks(backbone("plain").network, TensorDataset(*batch()), quiet_trainer(), classes=CLASSES)


def test_the_file_round_trip(tmp_path):
    path, counts = tmp_path / "masks.safetensors", torch.tensor([3, 0])
    masks = Masks(2, torch.eye(2).bool(), torch.randn(2, 2), counts, counts)
    save_masks(path, masks, ("a", "b"))
    torch.testing.assert_close(load_masks(path), masks)
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(VitlabError, match="is damaged"):
        load_masks(path)
