"""`tailor.portable`, on miniature backbones."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from tests.e2e.commands import read_rows, run_here
from tests.e2e.test_tailor import IN_TORCH, folder, photos  # noqa: F401
from vitlab.errors import VitlabError
from vitlab.models.pretrained.sources import source_named
from vitlab.spaces.pretrained.architecture import parse_line
from vitlab.spaces.pretrained.space import PretrainedSpace
from vitlab.tasks.tailor.portable import portable_part

PORTABLE = (*IN_TORCH, "tailor.portable=true", "tailor.epochs=1", "hydra.run.dir=run")


def test_every_candidate_is_portable_and_the_winner_exports(photos):  # noqa: F811
    run_here(*PORTABLE, "tailor.shortlist=1", "supernet.mlp=[0.6,1]", cwd=photos).succeeded()
    archs = [parse_line(row["arch"]) for row in read_rows(photos / "run/candidates.csv")]
    assert {(arch.merge, arch.pooling) for arch in archs} == {(0, "mean")}
    for library in ("timm", "transformers"):
        keys = ("checkpoint=run", f"export.format={library}", "logger=none", f"hydra.run.dir=for_{library}")
        run_here("+experiment=export", *keys, cwd=photos).succeeded()


@pytest.mark.parametrize("key", ["merge=[0,0.1]", "heads=[0.5,1]", "pooling=[both]"])
def test_a_stated_choice_is_not_dropped(photos, key):  # noqa: F811
    said = run_here(*PORTABLE, f"supernet.{key}", cwd=photos)
    said.refused(f"supernet.{key.partition('=')[0]}:", "tailor.portable=true")


def test_an_own_head_on_two_vectors_is_left_out(folder):  # noqa: F811
    job = SimpleNamespace(spec=SimpleNamespace(typed_keys=(), file_keys=()))
    plain = source_named(str(folder / "one.ckpt")).whole
    space = PretrainedSpace("own heads", opened=(replace(plain, pooling="both"), plain), pooling=())
    assert portable_part(space, job).wholes == (plain,)
    with pytest.raises(VitlabError, match="both the class token and the mean"):
        portable_part(replace(space, opened=space.opened[:1]), job)
