import copy
import pickle

import pytest
import torch
from PIL import ExifTags, Image

from tests.data.pictures import write_tree
from tests.e2e.commands import read_scores, run_here
from tests.models.classifiers import CLASSES, PIT, SUBNET, SUPERNET, pictures, trained
from tests.tasks.test_classify import CLASSIFY, inputs_by_timm, miniature, table
from vitlab import FeatureProxy, VitlabError, build, count_params, load, score
from vitlab.benchmarks.architecture_files import write_architecture
from vitlab.models.checkpoints import save_checkpoint


@pytest.mark.parametrize("engine", ["forward", "closed_form"])
def test_a_score_is_that_of_the_command_line(tmp_path, engine):
    options = [f"arch={SUBNET.text}", f"proxy.engine={engine}", "proxy.u=2", "seed=3"]
    run_here(*options, "logger=none", "hydra.run.dir=run", cwd=tmp_path).succeeded()
    expected = read_scores(tmp_path / "run")[SUBNET.text]
    assert score(SUBNET, FeatureProxy(u=2), engine=engine, seed=3) == pytest.approx(expected, rel=1e-6)


def test_a_score_reads_the_given_images():
    assert score(SUBNET, images=pictures()) != score(SUBNET)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"engine": "exact"}, "forward, closed_form"),
        ({"engine": "closed_form", "images": pictures()}, "reads none"),
        ({"images": pictures(16)}, "32, 32"),
        ({"seed": -1}, "seed=-1"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(VitlabError, match=message):
        score(SUBNET, **options)


@pytest.mark.parametrize("arch", [SUBNET, PIT], ids=lambda arch: arch.family)
def test_an_architecture_a_line_and_a_file_build_the_same_network(tmp_path, arch):
    write_architecture(tmp_path / "arch.yaml", arch)
    network = build(arch, seed=1)
    assert sum(parameter.numel() for parameter in network.parameters()) == count_params(arch)
    for form in (arch.text, tmp_path / "arch.yaml"):
        assert torch.equal(build(form, seed=1)(pictures()), network(pictures()))
    assert not torch.equal(build(arch)(pictures()), network(pictures()))


def test_load_gives_a_subnet_with_its_description(tmp_path):
    save_checkpoint(tmp_path / "model.ckpt", supernet := trained(SUPERNET, is_supernet=True))
    network = load(tmp_path / "model.ckpt", arch=SUBNET.text)
    torch.testing.assert_close(network(pictures()), supernet.network(pictures(), SUBNET))
    assert (network.spec.classes, network.spec.preprocessing.img_size, network.training) == (
        CLASSES,
        32,
        False,
    )


def test_a_loaded_network_classifies_as_the_command_does(tmp_path, command):
    model = miniature(tmp_path / "model.ckpt")
    write_tree(tmp_path / "photos", {"": 5})
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    for name, mode, options in [("0.png", "RGBA", {}), ("1.png", "P", {}), ("2.png", "RGB", {"exif": exif})]:
        Image.open(path := tmp_path / "photos" / name).convert(mode).save(path, **options)
    command(*CLASSIFY).succeeded()
    rows = table(tmp_path)
    paths = [tmp_path / "photos" / row["path"] for row in rows]

    network = load(tmp_path / "model.ckpt")
    assert type(network) is type(model.network) and network.classes == ("a", "b", "c", "d")
    assert network.state_dict().keys() == model.network.state_dict().keys()
    for found in (network.classify(map(Image.open, paths), batch_size=2), list(map(network.classify, paths))):
        assert [each.label for each in found] == [row["label"] for row in rows]
        assert [each.confidence for each in found] == pytest.approx(
            [float(row["confidence"]) for row in rows], abs=1e-5
        )
        assert sum(found[0].probabilities.values()) == pytest.approx(1)
    assert torch.equal(network.transform(Image.open(paths[4])), inputs_by_timm(model, paths[4:])[0])


def test_a_copy_classifies_with_its_own_weights_and_keeps_its_mode(tmp_path):
    miniature(tmp_path / "model.ckpt")
    network, image = load(tmp_path / "model.ckpt"), Image.new("L", (20, 30))
    before = network.classify(image)
    for other in (copy.deepcopy(network), pickle.loads(pickle.dumps(network))):
        other.double().train().blocks.eval()
        other.head.bias.data[3] = 100
        assert other.classify(image).confidence == 1 and other.training and not other.blocks.training
    assert network.classify(image) == before
    with pytest.raises(VitlabError, match="PIL images and paths, not Tensor"):
        network.classify(pictures())


def test_images_are_refused_while_the_normalisation_is_unknown(tmp_path):
    torch.save(trained(SUBNET).network.state_dict(), path := tmp_path / "bare.pth")
    options, image = {"arch": SUBNET, "qkv_order": "plain"}, Image.new("RGB", (40, 40), "white")
    with pytest.raises(VitlabError, match="mean= and std="):
        load(path, **options).classify(image)
    assert load(path, mean=[0.5] * 3, std=[0.25] * 3, **options).transform(image).unique() == 2
