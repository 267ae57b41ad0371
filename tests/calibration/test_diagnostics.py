import math
from collections import Counter
from itertools import combinations, product

import pytest
import torch

from tests.models.classifiers import SUBNET, pictures, trained
from vitlab.calibration.consistency import consistency
from vitlab.calibration.diagnostics import covered_pixels, layer_pairs, similarity_maps
from vitlab.calibration.diagnostics_samples import of_each_class, some_classes, spread_order
from vitlab.models.backbones import from_backbone
from vitlab.models.two_pass import Stream

LABELS = [0] * 60 + [3] * 30 + [4] * 10


def cosine(first, second):
    return float(first @ second / math.sqrt(first @ first) / math.sqrt(second @ second))


@torch.no_grad()
def test_maps_are_the_cosines_of_patch_tokens_in_reading_order():
    from timm.models.deit import VisionTransformerDistilled

    network = VisionTransformerDistilled(
        img_size=(24, 16), patch_size=8, embed_dim=8, depth=3, num_heads=2
    ).eval()
    outputs, images, stream = [], pictures(24)[..., :16], Stream(network)
    trace = stream.trace(images)
    for module in (network.norm_pre, *network.blocks):
        module.register_forward_hook(lambda _, __, output: outputs.append(output))
    network(images)
    pairs = [(3, 1), (1, 0)]
    maps = similarity_maps(stream.layout, trace, pairs, (24, 16))
    assert maps.shape == (3, 2, 3, 2)
    for image, place, row, column in product(*map(range, maps.shape)):
        first, second = (outputs[layer][image, 2 + 2 * row + column] for layer in pairs[place])
        assert float(maps[image, place, row, column]) == pytest.approx(cosine(first, second), abs=1e-5)


def test_the_last_layer_is_never_compared_with_itself():
    assert layer_pairs([1, 3], 3) == {"last": [(3, 1)], "neighbours": [(1, 0), (3, 2)]}
    assert layer_pairs([3], 3)["last"] == [(3, 2)]


def test_pixels_beyond_the_last_patch_are_not_covered():
    vit = from_backbone("test_vit", pretrained=False, img_size=32, seed=0)
    assert covered_pixels(Stream(vit.network).layout, (2, 1), (40, 20)) == [32, 16]
    assert covered_pixels(Stream(trained(SUBNET).network).layout, (4, 4), 32) == [32, 32]


def test_consistency_is_the_mean_over_pairs():
    vectors, labels = torch.randn(7, 2, 5) + 0.5, torch.tensor([4, 1, 4, 9, 1, 4, 4])
    vectors[3] *= 100
    found = consistency(vectors, labels)
    for layer, is_same in product(range(2), (True, False)):
        pairs = [(i, j) for i, j in combinations(range(7), 2) if (labels[i] == labels[j]) == is_same]
        wanted = sum(cosine(vectors[i, layer], vectors[j, layer]) for i, j in pairs) / len(pairs)
        assert float((found.within if is_same else found.between)[layer]) == pytest.approx(wanted, abs=1e-6)


def test_consistency_without_pairs_is_undefined():
    assert consistency(torch.randn(3, 1, 4), torch.arange(3)).within.isnan().all()
    assert consistency(torch.randn(3, 1, 4), torch.zeros(3)).between.isnan().all()


def test_every_first_part_of_the_order_keeps_the_classes_in_proportion():
    order = spread_order(LABELS, 0)
    assert sorted(order) == list(range(100))
    assert order == spread_order(LABELS, 0) != spread_order(LABELS, 1)
    for count in (10, 20, 50):
        wanted = {0: 0.6 * count, 3: 0.3 * count, 4: 0.1 * count}
        assert Counter(LABELS[index] for index in order[:count]) == pytest.approx(wanted)


def test_samples_of_classes_are_nested():
    few, more = of_each_class(LABELS, 5, 0), of_each_class(LABELS, 20, 0)
    assert Counter(LABELS[index] for index in more) == {0: 20, 3: 20, 4: 10}
    assert set(few) < set(more)
    assert of_each_class(LABELS, None, 0) == list(range(100))
    assert set(some_classes(range(50), 4, 0)) < set(some_classes(range(50), 10, 0))
