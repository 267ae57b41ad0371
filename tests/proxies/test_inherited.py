from random import Random

import pytest
import torch

from vitlab.errors import VitlabError
from vitlab.models.autoformer.modules import AutoFormer
from vitlab.proxies.inherited import InheritedScorer
from vitlab.spaces.autoformer.architecture import AutoFormerArch
from vitlab.spaces.space_fields import parse_space

GENES = {"embed_dim": [24, 32], "depth": [1, 2, 3], "num_heads": [1, 2], "mlp_ratio": [2, 3]}
SPACE = parse_space(GENES | {"img_size": 16, "patch_size": 4, "num_classes": 3})


@pytest.fixture(scope="module")
def problem():
    generator, supernet = torch.Generator().manual_seed(0), AutoFormer(SPACE.supernet).eval()
    for parameter in supernet.parameters():
        parameter.data.normal_(0, 0.3, generator=generator)
    images = torch.randn(101, 3, 16, 16, generator=generator) + 2 * torch.randn(
        101, 3, 1, 1, generator=generator
    )
    labels = torch.randint(3, (101,), generator=generator)
    return supernet, images, labels


def test_shared_prefixes_give_the_accuracy_of_each_extracted_subnet(problem, tmp_path):
    supernet, images, labels = problem
    archs = Random(0).sample(list(SPACE), 30)
    archs.append(archs[0])
    batches = list(zip(images.split(8), labels.split(8), strict=True))
    scores = InheritedScorer(supernet, batches, "noise", tmp_path)(archs)
    plain = [100 * (supernet.extract(arch)(images).argmax(-1) == labels).sum().item() / 101 for arch in archs]
    assert scores == plain and len(set(plain)) > 4
    assert InheritedScorer(supernet, [], "noise", tmp_path).cached(archs) == dict(
        zip(archs, plain, strict=True)
    )


def test_a_subnet_beyond_the_supernet_is_refused(problem):
    with pytest.raises(VitlabError, match="does not fit"):
        InheritedScorer(problem[0], [], "noise").prepare([AutoFormerArch(40, (1,), (2,), SPACE.geometry)])
