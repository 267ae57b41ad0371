import pytest
import torch

from tests.e2e.commands import read_scores, run_here
from tests.models.classifiers import CLASSES, PIT, SUBNET, SUPERNET, pictures, trained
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
