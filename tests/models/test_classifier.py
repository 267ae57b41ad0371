import json
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from timm.layers import DropPath

from tests.models.classifiers import CLASSES, MODELS, PIT, SUBNET, SUPERNET, logits, pictures, trained
from vitlab.errors import VitlabError
from vitlab.models.classifier import adapt, from_arch, subnet
from vitlab.models.model_spec import ModelSpec, Preprocessing
from vitlab.spaces.architecture import IMAGENET, Geometry

every_family = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


def changed_keys(before, after):
    old, new = before.network.state_dict(), after.network.state_dict()
    return {key for key in new if not torch.equal(old[key], new[key])}


@every_family
def test_a_description_survives_json(model):
    spec = trained(model).spec
    assert ModelSpec.from_primitives(json.loads(json.dumps(spec.to_primitives()))) == spec


@every_family
@pytest.mark.parametrize("classes", [tuple("xyz"), tuple("tuvwxyz")])
def test_other_classes_replace_the_head_and_nothing_else(model, classes):
    before = trained(model)
    after = adapt(before, classes=classes, seed=1)
    head = "fc" if model == "test_resnet" else "head"
    assert changed_keys(before, after) == {f"{head}.weight", f"{head}.bias"}
    assert (logits(after).shape, after.spec.classes) == ((3, len(classes)), classes)
    assert f"new head for {len(classes)} classes" in after.notes[-1]


@pytest.mark.parametrize("known", [CLASSES, None])
def test_the_same_classes_keep_the_head(known):
    before = trained(SUBNET, classes=known)
    after = adapt(before, classes=CLASSES, seed=1, crop_pct=0.5)
    assert (changed_keys(before, after), after.notes) == (set(), ())
    assert (after.spec.classes, after.spec.preprocessing.crop_pct) == (CLASSES, 0.5)


@every_family
def test_a_new_size_changes_only_the_positions(model):
    before = trained(model)
    after = adapt(before, classes=None, img_size=64, seed=1)
    assert changed_keys(before, after) == (set() if model == "test_resnet" else {"pos_embed"})
    assert after.network(pictures(64)).shape == (3, 7)


def test_positions_that_timm_does_not_resize():
    after = adapt(trained("convit_tiny"), classes=None, img_size=48, seed=1)
    assert after.network.pos_embed.shape == (1, 9, 192)


def test_resized_positions_keep_their_rows_and_the_class_token():
    before = trained(SUBNET)
    with torch.no_grad():
        before.network.pos_embed[0, 1:] = torch.arange(4.0).repeat_interleave(4)[:, None]
    table = adapt(before, classes=None, img_size=64, seed=0).network.pos_embed.detach()
    grid = table[0, 1:, 0].view(8, 8)
    torch.testing.assert_close(grid, grid[:, :1].expand(8, 8))
    assert (grid[:, 0].diff() > 0).all()
    assert torch.equal(table[0, 0], before.network.pos_embed[0, 0])


@pytest.mark.parametrize("arch", [SUBNET, PIT], ids=lambda arch: arch.family)
def test_adapting_initial_weights_equals_building_them_anew(arch):
    adapted = adapt(from_arch(arch, seed=3), classes=2, img_size=48, seed=3)
    assert not changed_keys(adapted, from_arch(replace(arch, geometry=Geometry(48, 8, 2)), seed=3))
    assert adapted.notes == ()


@every_family
def test_drop_path_is_set_and_then_kept(model):
    def highest_rate(classifier):
        return max((m.drop_prob for m in classifier.network.modules() if isinstance(m, DropPath)), default=0)

    dropping = adapt(trained(model), classes=None, seed=0, drop_path=0.25)
    assert highest_rate(dropping) == highest_rate(adapt(dropping, classes=2, seed=0)) == pytest.approx(0.25)
    assert highest_rate(adapt(dropping, classes=None, seed=0, drop_path=0)) == 0


@pytest.mark.parametrize("model", [SUBNET, "test_vit"], ids=["autoformer", "vit"])
def test_a_size_below_one_patch_is_refused(model):
    with pytest.raises(VitlabError, match="4 px"):
        adapt(trained(model), classes=None, img_size=4, seed=0)


@pytest.mark.parametrize("geometry", [SUBNET.geometry, IMAGENET, Geometry(64, 8, 100)])
def test_a_subnet_equals_the_sliced_supernet(geometry):
    supernet = trained(SUPERNET, is_supernet=True)
    sliced = subnet(supernet, replace(SUBNET, geometry=geometry))
    assert sliced.spec == replace(supernet.spec, arch=SUBNET, is_supernet=False)
    torch.testing.assert_close(logits(sliced), supernet.network(pictures(), SUBNET), rtol=0, atol=1e-6)
    assert "Warning" not in " ".join(sliced.notes)


def test_slicing_a_network_that_is_no_supernet_warns():
    assert "not trained as a supernet" in subnet(trained(SUPERNET), SUBNET).notes[-1]


@pytest.mark.parametrize(
    ("model", "arch", "message"),
    [
        (SUBNET, SUPERNET, "does not fit inside"),
        (SUPERNET, PIT, "same family"),
        ("test_vit", SUBNET, "same family"),
        (SUPERNET, replace(SUBNET, geometry=Geometry(32, 4, 7)), "patch size"),
        (PIT, replace(PIT, depths=(1, 1, 1)), "share no weights"),
    ],
)
def test_what_is_no_subnet(model, arch, message):
    with pytest.raises(VitlabError, match=message):
        subnet(trained(model), arch)


@pytest.mark.parametrize(
    "wrong", [{"mean": (0.5,)}, {"std": (1, 0, 1)}, {"crop_pct": 0}, {"interpolation": "x"}, {"img_size": 0}]
)
def test_impossible_preprocessing_is_named(wrong):
    with pytest.raises(VitlabError, match=next(iter(wrong))):
        Preprocessing(**wrong)


def test_autoformer_needs_no_timm(tmp_path):
    script = f"""
import sys
from vitlab.models.checkpoints import save_checkpoint
from vitlab.models.classifier import adapt, from_arch
from vitlab.spaces.dialects import parse_architecture
from vitlab.tasks.use.api import load
model = from_arch(parse_architecture("{SUBNET.text}"), seed=0)
save_checkpoint("{tmp_path}/model.ckpt", adapt(model, classes=2, img_size=64, seed=0))
load("{tmp_path}")
assert "timm" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
