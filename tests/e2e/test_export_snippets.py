"""The commands and snippets of docs/export.md and of the model cards, against vitlab's own answers."""

import re
import shlex
from dataclasses import asdict

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image

from tests.e2e.commands import ROOT, read_result, read_rows, run_here
from tests.models.classifiers import SUBNET, shake
from vitlab.data.decoding import read_image
from vitlab.data.evaluation import eval_transform
from vitlab.models.checkpoints import save_checkpoint
from vitlab.models.classifier import Classifier, from_spec
from vitlab.models.model_spec import ModelSpec, Preprocessing

PAGE = (ROOT / "docs/export.md").read_text(encoding="utf-8")
COMMANDS = [shlex.split(line)[3:] for line in PAGE.splitlines() if line.startswith("python -m vitlab ")][:4]
EXPORT = ("+experiment=export", "logger=none", "hydra.run.dir=run")
MODELS = {
    "colour": (Preprocessing(32, crop_pct=0.9), 5),
    "grey oblong binary": (Preprocessing((32, 16), (0.4,), (0.2,), 0.8, "bilinear"), 1),
}


def snippets(text):
    return re.findall(r"```python\n(.*?)```", text, re.DOTALL)


@pytest.fixture
def photos(tmp_path, monkeypatch):
    """Their sizes leave every remainder around a crop, and one is stored on its side."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").mkdir()
    rng, exif = np.random.default_rng(0), Image.Exif()
    for index, size in enumerate([*((50, width) for width in range(60, 68)), (71, 40), (20, 25)]):
        exif[ExifTags.Base.Orientation] = 1 if index else 6
        picture = Image.fromarray(rng.integers(0, 256, (6, 6, 3), np.uint8)).resize(size)
        picture.save(f"photos/{index}.jpg", exif=exif)
    picture.save("photo.jpg")
    return sorted(map(str, (tmp_path / "photos").iterdir()))


@pytest.mark.parametrize(("steps", "logits"), MODELS.values(), ids=MODELS)
def test_every_snippet_gives_the_answers_of_classify(tmp_path, photos, capsys, steps, logits):
    spec = ModelSpec(
        timm_name="test_vit",
        timm_kwargs={"img_size": steps.img_size, "in_chans": len(steps.mean), "depth": 1, "patch_size": 8},
        num_classes=logits,
        classes=("rosé", "b", "c", "d", "e")[: max(2, logits)],
        preprocessing=steps,
        temperature=0.6,
        licence="mit",
        trained=True,
    )
    save_checkpoint("my_model/model.ckpt", Classifier(shake(from_spec(spec).network), spec))
    keys = ("checkpoint=my_model", "dataset.root=photos", "logger=none", "hydra.run.dir=run")
    run_here("+experiment=classify", *keys, cwd=tmp_path).succeeded()
    rows = sorted(read_rows(tmp_path / "run/predictions.csv"), key=lambda row: row["path"])
    expected = [(row["label"], pytest.approx(float(row["confidence"]), abs=1e-4)) for row in rows]
    for command in COMMANDS:
        run_here(*command, "logger=none", cwd=tmp_path).succeeded()
    assert read_result(tmp_path / "for_timm")["metrics"]["difference"] < 1e-4

    names = {}
    assert len(snippets(PAGE)) == len(COMMANDS) == 4
    for snippet in snippets(PAGE):
        if "pipeline" in snippet and len(steps.mean) == 1:
            (grey,) = re.findall(r"`(classifier\(numpy.*)`", PAGE)
            names |= {"numpy": np, "read_image": read_image}
            snippet = snippet.replace("classifier(path)", grey.replace("image", "read_image(path)"))
        exec(snippet, names)
        assert [names["classify"](photo) for photo in photos] == expected

    for folder in ("for_timm/timm", "for_transformers/transformers"):
        card = (tmp_path / folder / "README.md").read_text(encoding="utf-8")
        assert "\nlicense: mit\n" in card
        capsys.readouterr()
        exec(snippets(card)[0].replace("FOLDER", folder), {})
        label, confidence = capsys.readouterr().out.split()
        assert (label, float(confidence)) == expected[-1]


@pytest.mark.parametrize("crop_mode", ["center", "squash", "border"])
@pytest.mark.parametrize("size", [32, (24, 40)])
@pytest.mark.parametrize(("crop_pct", "interpolation"), [(0.875, "bicubic"), (1, "nearest"), (1.15, "box")])
def test_the_onnx_snippet_crops_as_vitlab_does(photos, crop_mode, size, crop_pct, interpolation):
    steps = Preprocessing(size, (0.2, 0.5, 0.7), (1, 1, 1), crop_pct, interpolation, crop_mode)
    (function,) = re.findall(r"^def pixels.*?\n\n", PAGE, re.DOTALL | re.MULTILINE)
    names = dict(zip(("channels", "height", "width"), steps.input_shape, strict=True), steps=asdict(steps))
    exec(f"import numpy as np\nfrom PIL import Image, ImageOps\n{function}", names)
    for photo in photos:
        found = torch.from_numpy(names["pixels"](photo)[0]) / 255 - torch.tensor(steps.mean)
        torch.testing.assert_close(found.permute(2, 0, 1), eval_transform(**asdict(steps))(read_image(photo)))


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (["export.format=timm"], ["export.format=timm cannot express", "relative position", "portable"]),
        (["export.format=timm", "export.pixels=true"], ["export.pixels would be ignored"]),
        (["export.onnx=false", "export.pixels=true"], ["export.pixels would be ignored"]),
        (["export.format=onnx", "export.onnx=false"], ["export.onnx would be ignored"]),
        (["export.format=keras"], ["export.format", "torch.export"]),
    ],
)
def test_a_refused_export_leaves_no_run(tmp_path, keys, words):
    run_here(*EXPORT, f"arch={SUBNET.text}", *keys, cwd=tmp_path).refused(*words)
    assert not (tmp_path / "run/run.json").exists()
