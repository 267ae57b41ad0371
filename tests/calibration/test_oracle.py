import pytest
import torch
from timm.models.deit import VisionTransformerDistilled
from timm.models.vision_transformer import VisionTransformer

from tests.models.classifiers import SUBNET, pictures, shake, trained
from vitlab.calibration.oracle import layer_sweep, masked_logits, share_sweep
from vitlab.models.converted_vit import ConvertedViT
from vitlab.models.model_spec import Feedback
from vitlab.models.two_pass import Stream, TwoPass
from vitlab.training.evaluation import predicted

SHAPE = {"img_size": 32, "patch_size": 16, "embed_dim": 16, "depth": 3, "num_heads": 2, "num_classes": 7}
# Each network, with the tokens that each part of a mask applies to.
NETWORKS = {
    "class token": (lambda: VisionTransformer(**SHAPE), [[0]]),
    "pooled": (lambda: VisionTransformer(**SHAPE, global_pool="avg"), [[1, 2, 3, 4]]),
    "distilled": (lambda: VisionTransformerDistilled(**SHAPE), [[0], [1]]),
    "both": (
        lambda: ConvertedViT(**SHAPE, norm_eps=1e-6, swiglu=False, mean_in_head=True),
        [[0], [1, 2, 3, 4]],
    ),
}
IMAGES = pictures(count=8)
pytestmark = pytest.mark.usefixtures("without_gradients")


@pytest.fixture
def without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def undecided(network):
    """Random weights give every image one class, and a mask would then change nothing."""
    shake(network).head.bias -= network(IMAGES).mean(0) * (2 if hasattr(network, "head_dist") else 1)
    return network


def hooked_logits(network, runs, image, layer, mask):
    """timm's own forward pass on one image, with the mask put on by hooks."""
    parts = mask.split(16)

    def on_tokens(_, __, output):
        for tokens, part in zip(runs, parts, strict=True):
            for token in tokens:
                output[0, token] *= part

    if layer < 3:
        hooks = [network.blocks[layer - 1].register_forward_hook(on_tokens)]
    elif hasattr(network, "head_dist"):
        hooks = [network.norm.register_forward_hook(on_tokens)]
    else:
        hooks = [network.head.register_forward_pre_hook(lambda _, inputs: inputs[0] * mask)]
    logits = network(image[None])[0]
    hooks[0].remove()
    return logits


@pytest.mark.parametrize("name", NETWORKS)
def test_sweeps_match_a_loop_over_images_and_classes(name):
    build, runs = NETWORKS[name]
    network = undecided(build())
    stream, guesses = Stream(network), network(IMAGES).argmax(1)
    labels = torch.where(torch.arange(8) % 2 == 0, guesses, (guesses + torch.arange(8) % 5 + 1) % 7)
    masks = {layer: torch.rand(7, 16 * len(runs)) < 0.4 for layer in (1, 2, 3)}
    trace, wanted = stream.trace(IMAGES), torch.arange(8) != 3
    by_layer = layer_sweep(stream, trace, labels, masks, wanted)
    by_share = share_sweep(stream, trace, labels, torch.stack([torch.ones_like(masks[3]), masks[3]]))

    assert by_share[:, 0].eq(guesses[:, None]).all()
    assert by_share[:, 1, 0].ne(by_share[:, 1, 1]).any()
    assert by_layer[3].eq(-1).all()
    for row, image in enumerate(IMAGES):
        for layer, kept in masks.items():
            both = [hooked_logits(network, runs, image, layer, kept[c[row]]) for c in (labels, guesses)]
            found = masked_logits(stream, trace, layer, torch.tensor([row]), kept[labels[row], None])
            torch.testing.assert_close(found[0], both[0], atol=1e-5, rtol=0)
            assert row == 3 or by_layer[row, layer - 1].tolist() == [int(logits.argmax()) for logits in both]
        own = torch.stack([hooked_logits(network, runs, image, 3, masks[3][c])[c] for c in range(7)])
        assert by_share[row, 1].tolist() == [int(logits.argmax()) for logits in (*both, own)]


@pytest.mark.parametrize("model", ["test_vit", SUBNET], ids=["timm", "autoformer"])
def test_each_row_keeps_its_own_feedback(model):
    network = shake(TwoPass(trained(model).network, Feedback((1, 2), 8)))
    stream, rows = Stream(network), torch.tensor([5, 0, 5])
    everything, trace = torch.ones(3, stream.layout.dimensions, dtype=torch.bool), stream.trace(IMAGES)
    masked_logits(stream, trace, 1, rows, ~everything)  # it must leave the trace as it is
    for layer in range(1, stream.depth + 1):
        found = masked_logits(stream, trace, layer, rows, everything)
        torch.testing.assert_close(found, network(IMAGES)[rows], atol=1e-4, rtol=0)


def test_only_the_oracle_depends_on_the_labels():
    stream = Stream(undecided(VisionTransformer(**SHAPE)))
    trace, masks, everyone = stream.trace(IMAGES), torch.rand(7, 16) < 0.4, torch.ones(8, dtype=torch.bool)
    for sweep in (
        lambda labels: share_sweep(stream, trace, labels, masks[None]),
        lambda labels: layer_sweep(stream, trace, labels, {2: masks, 3: masks}, everyone),
    ):
        first, second = sweep(torch.arange(8) % 7), sweep(stream.logits(trace).argmax(1))
        assert first[..., 1:].equal(second[..., 1:])
        assert not first[..., 0].equal(second[..., 0])


def test_logits_that_are_not_finite_predict_nothing():
    assert predicted(torch.tensor([[0, 1], [torch.nan, 1]])).tolist() == [1, -1]


@torch.no_grad()
def test_own_masks_under_a_head_of_two_layers():
    torch.manual_seed(0)
    network = VisionTransformer(img_size=16, patch_size=8, embed_dim=8, depth=1, num_heads=2).eval()
    network.head = torch.nn.Sequential(
        torch.nn.Linear(8, 16), torch.nn.ReLU(), torch.nn.Linear(16, 3, bias=False)
    )
    images, masks, stream = torch.randn(40, 3, 16, 16), torch.rand(3, 8) < 0.6, Stream(network)
    found = share_sweep(stream, stream.trace(images), torch.zeros(40).long(), masks[None])[:, 0, 2]
    vectors = network.forward_features(images)[:, 0]
    assert found.tolist() == [int(network.head(vector * masks).diagonal().argmax()) for vector in vectors]
