import base64
import io
import os
import shutil
from html.parser import HTMLParser
from itertools import count

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from timm.data import create_transform

from tests.data.pictures import write_picture, write_tree
from tests.e2e.commands import read_result, read_rows
from tests.models.classifiers import CLASSES, shake, trained
from tests.models.test_portable import cut
from vitlab.models.checkpoints import save_checkpoint
from vitlab.models.classifier import from_spec
from vitlab.models.exporting import write_onnx
from vitlab.models.model_spec import ModelSpec, Preprocessing
from vitlab.tasks.use import labelling

CLASSIFY = ("+experiment=classify", "checkpoint=model.ckpt", "dataset.root=photos", "logger=none")
SHAPES = {
    "usual": {},
    "non_square": {"img_size": (32, 16)},
    "grey": {"channels": 1},
    "one_logit": {"logits": 1, "classes": ("a", "b")},
}


def miniature(path, img_size=16, channels=3, logits=None, classes=("a", "b", "c", "d"), **spec):
    """Save a ViT whose answers vary with the picture."""
    shape = {"img_size": img_size, "in_chans": channels, "patch_size": 8, "embed_dim": 16, "depth": 1}
    model = from_spec(
        ModelSpec(
            timm_name="vit_tiny_patch16_224",
            timm_kwargs=shape | {"num_heads": 2, "global_pool": "avg"},
            num_classes=len(classes) if logits is None else logits,
            classes=classes,
            preprocessing=Preprocessing(img_size, (0.5, 0.4, 0.6)[:channels], (0.1, 0.2, 0.3)[:channels]),
            **{"trained": True, "temperature": 0.6} | spec,
        )
    )
    shake(model.network)
    save_checkpoint(path, model)
    return model


@torch.no_grad()
def inputs_by_timm(model, paths):
    steps = model.spec.preprocessing
    transform = create_transform(
        steps.img_size, mean=steps.mean, std=steps.std, crop_pct=steps.crop_pct, interpolation="bicubic"
    )
    return torch.stack(
        [transform(Image.open(path).convert("L" if len(steps.mean) == 1 else "RGB")) for path in paths]
    )


@pytest.fixture
def photos(tmp_path):
    write_tree(tmp_path / "photos", {"": 2, "x": 5, "x/deep": 1, "y": 3})
    return tmp_path / "photos"


@pytest.fixture
def model(tmp_path):
    return miniature(tmp_path / "model.ckpt")


def table(tmp_path, folder="run"):
    return read_rows(tmp_path / folder / "predictions.csv")


class Page(HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.tags, self.texts, self.images = set(), [], []
        self.feed((folder / "report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "img":
            assert [name for name, _ in attributes] == ["src", "alt"]
            self.images.append(Image.open(io.BytesIO(base64.b64decode(attributes[0][1].partition(",")[2]))))

    def handle_data(self, text):
        self.texts.append(text)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_table_holds_the_tempered_probabilities(command, tmp_path, photos, shape):
    model = miniature(tmp_path / "model.ckpt", **SHAPES[shape])
    command(*CLASSIFY, "classify.batch_size=4", "classify.explain=1").succeeded()

    rows = table(tmp_path)
    assert sorted(row["path"] for row in rows) == sorted(
        path.relative_to(photos).as_posix() for path in photos.rglob("*.png")
    )
    logits = model.network(inputs_by_timm(model, [photos / row["path"] for row in rows])).detach() / 0.6
    expected = (
        torch.cat([(-logits).sigmoid(), logits.sigmoid()], 1) if shape == "one_logit" else logits.softmax(1)
    )
    suffixes = ["", "_2", "_3"][: expected.shape[1]]
    assert list(rows[0]) == [
        "path",
        *(name + s for s in suffixes for name in ("label", "confidence")),
        "error",
    ]
    for row, own in zip(rows, expected, strict=True):
        shares, classes = own.topk(len(suffixes))
        assert [row[f"label{s}"] for s in suffixes] == ["abcd"[index] for index in classes]
        assert [float(row[f"confidence{s}"]) for s in suffixes] == pytest.approx(shares.tolist(), abs=1e-5)
    assert read_result(tmp_path / "run")["metrics"]["n"] == 11
    (picture,) = (tmp_path / "run/relevance").iterdir()
    assert Image.open(picture).size == ((224, 224) if shape == "non_square" else (448, 224))


@pytest.mark.parametrize("shape", SHAPES)
def test_the_table_gives_the_accuracy_of_evaluate(command, tmp_path, shape):
    model = miniature(tmp_path / "model.ckpt", **SHAPES[shape])
    write_tree(tmp_path / "photos", dict.fromkeys(model.spec.classes, 30))
    if shape == "one_logit":  # so that it gives both answers
        with torch.no_grad():
            model.network.head.bias -= model.network(
                inputs_by_timm(model, tmp_path.glob("photos/*/*"))
            ).mean()
        save_checkpoint(tmp_path / "model.ckpt", model)
    command(*CLASSIFY).succeeded()
    command("+experiment=evaluate", *CLASSIFY[1:], folder="evaluation").succeeded()

    rows = table(tmp_path)
    right = [row["label"] for row in rows if row["path"].startswith(row["label"] + "/")]
    assert len({row["label"] for row in rows}) > 1
    assert read_result(tmp_path / "evaluation")["metrics"]["top1"] == 100 * len(right) / len(rows)
    for own in read_rows(tmp_path / "evaluation/per_class.csv"):
        assert float(own["top1"]) == 100 * right.count(own["class"]) / 30


def test_an_archive_one_image_and_decoder_processes_give_the_folders_rows(command, tmp_path, photos, model):
    command(*CLASSIFY, "classify.batch_size=1").succeeded()
    rows = table(tmp_path)
    for kind in ("zip", "gztar"):
        archive = shutil.make_archive(tmp_path / "all", kind, photos)
        command(*CLASSIFY, "classify.batch_size=1", f"dataset.root={archive}", folder=kind).succeeded()
        assert table(tmp_path, kind) == rows
    command(*CLASSIFY, "classify.batch_size=1", "trainer.workers=2", folder="workers").succeeded()
    assert table(tmp_path, "workers") == rows
    said = command(*CLASSIFY, "dataset.root=photos/1.png", folder="one").succeeded()
    assert table(tmp_path, "one") == [rows[1]]
    assert f"1.png: {rows[1]['label']}, {float(rows[1]['confidence']):.1%}; " in said


def test_the_page_shows_the_least_certain_first(command, tmp_path, photos, model):
    command(*CLASSIFY, "classify.pictures=5", "classify.explain=2", "classify.batch_size=3").succeeded()
    least = [row["path"] for row in sorted(table(tmp_path), key=lambda row: float(row["confidence"]))]
    page = Page(tmp_path / "run")
    assert [text for text in page.texts if text in least] == least[:2] + least[:5]
    assert [image.size for image in page.images] == 2 * [(448, 224)] + 5 * [(160, 133)]
    for image, path in zip(page.images[2:], least, strict=False):
        shown, own = (
            np.ravel(each.convert("L").resize((12, 10))) for each in (image, Image.open(photos / path))
        )
        assert np.corrcoef(shown, own)[0, 1] > 0.9


def test_unreadable_files_keep_their_rows(command, tmp_path, photos, model):
    (photos / "x/0.png").write_bytes((photos / "x/0.png").read_bytes()[:80])
    (photos / "0.png").write_bytes(b"")
    (photos / "1.png").write_text("<html>not found</html>")
    (photos / "y/gone.jpg").symlink_to("nowhere")
    (photos / "IMG_1.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    Image.open(photos / "y/0.png").save(photos / "y/raw.nef", "TIFF")  # as a camera's thumbnail
    (photos / "._0.png").write_text("a resource fork")
    said = command(*CLASSIFY, "classify.batch_size=2", "classify.features=true").succeeded()

    rows, features = table(tmp_path), np.load(tmp_path / "run/features.npy")
    errors = {row["path"]: row["error"] for row in rows if not row["label"]}
    assert errors.keys() == {"0.png", "1.png", "x/0.png", "y/gone.jpg", "IMG_1.HEIC", "y/raw.nef"}
    assert "convert .HEIC files" in errors["IMG_1.HEIC"]
    assert "empty" in errors["0.png"] and "truncated" in errors["x/0.png"] and "6 files got no result" in said
    is_read = np.array([not row["error"] for row in rows])
    assert is_read.sum() == read_result(tmp_path / "run")["metrics"]["n"] == 8
    images = inputs_by_timm(model, [photos / row["path"] for row in rows if not row["error"]])
    expected = model.network.forward_head(model.network.forward_features(images), pre_logits=True)
    np.testing.assert_allclose(features[is_read], expected.detach(), atol=1e-5)
    assert np.isnan(features[~is_read]).all()


def test_logits_that_are_not_finite_give_no_label(command, tmp_path, photos, model):
    model.network.head.bias.data[2] = torch.nan
    save_checkpoint(tmp_path / "model.ckpt", model)
    command(*CLASSIFY).succeeded()
    assert {(row["label"], row["error"]) for row in table(tmp_path)} == {
        ("", "the model's output is not finite")
    }


def test_names_stay_text(command, tmp_path):
    classes = ("=1+1", "<script>alert(1)</script>", '" onerror="x')
    miniature(tmp_path / "model.ckpt", classes=classes)
    names = ["=HYPERLINK(1).png", "-1.png", '<i>,"a".png', "two\nlines.png", "写真.png"]
    for name in names:
        write_picture(tmp_path / "photos" / name)
    (tmp_path / "photos/\x1b[2J.png").touch()
    assert "\x1b" not in command(*CLASSIFY, "classify.explain=5").succeeded()

    rows = [row for row in table(tmp_path) if row["label"]]
    assert sorted(os.path.normpath(row["path"]) for row in rows) == sorted(names)
    assert not any(cell.startswith(("=", "-")) for row in rows for cell in row.values())
    assert {rows[0][key] for key in ("label", "label_2", "label_3")} == {"'=1+1", *classes[1:]}
    page = Page(tmp_path / "run")
    assert not page.tags & {"script", "i"} and set(names) <= set(page.texts)


@pytest.mark.parametrize("damage", ["none", "a half-written row", "a lost file", "moved up"])
def test_a_stopped_run_ends_as_an_undisturbed_one(command, tmp_path, photos, model, monkeypatch, damage):
    (photos / "x/1.png").write_bytes(b"")
    keys = (*CLASSIFY, "classify.batch_size=2", "classify.features=true", "classify.explain=1")
    command(*keys, folder="whole").succeeded()
    results, calls, starts = labelling.Labelling._results, count(), []

    def stopping(self, batch, tally):
        if next(calls) == 3:
            raise SystemExit(143)
        starts.append(batch.rows.start)
        return results(self, batch, tally)

    monkeypatch.setattr(labelling, "SAVE_SECONDS", 0)
    monkeypatch.setattr(labelling.Labelling, "_results", stopping)
    assert command(*keys).status == 143
    steps = tmp_path / "run/steps"
    assert not (tmp_path / "run/predictions.csv").exists()
    for name in ("predictions.csv", "features.npy"):
        if damage == "a half-written row":
            (steps / name).write_bytes((steps / name).read_bytes() + b"x/4.pn")
    if damage == "a lost file":
        (steps / "features.npy").unlink()
    if damage == "moved up":
        (steps / "features.npy").rename(tmp_path / "run/features.npy")
    command(*keys).succeeded()

    assert starts == [0, 2, 4, *([0, 2, 4] if damage == "a lost file" else []), 6, 8, 10]
    for name in ("predictions.csv", "features.npy"):
        assert (tmp_path / "run" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()
    resumed, whole = (read_result(tmp_path / name) for name in ("run", "whole"))
    assert resumed["resumed"] and resumed["metrics"]["confidence"] == whole["metrics"]["confidence"]
    assert Page(tmp_path / "run").images == Page(tmp_path / "whole").images


def test_a_finished_run_notices_changed_images_but_not_its_own_maps(command, tmp_path, photos, model):
    keys = (*CLASSIFY, "classify.explain=1")
    command(*keys, folder="photos/run").succeeded()
    assert "already finished" in command(*keys, folder="photos/run").succeeded()
    write_picture(photos / "new.png")
    command(*keys, folder="photos/run").refused("images differed")


def test_a_users_own_table_is_kept(command, tmp_path, photos, model):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/predictions.csv").write_text("mine")
    for _ in range(2):
        command(*CLASSIFY).refused("predictions.csv", "was here before")
    assert (tmp_path / "run/predictions.csv").read_text() == "mine"


@pytest.mark.parametrize("stored", [None, 12])
def test_twelve_bits_in_sixteen_give_the_labels_of_eight(command, tmp_path, photos, stored):
    miniature(tmp_path / "model.ckpt", bit_depth=stored)
    (tmp_path / "deep").mkdir()
    for path in (photos / "x").glob("*.png"):
        grey = np.asarray(Image.open(path).convert("L")) // (
            8 if stored else 1
        )  # alone, these look like 10 bits
        Image.fromarray(grey).save(path)
        Image.fromarray(grey.astype(np.uint16) * 16).save(tmp_path / "deep" / path.name)
    command(*CLASSIFY, "dataset.root=photos/x").succeeded()
    assert "12-bit data" in command(*CLASSIFY, "dataset.root=deep", folder="sixteen").succeeded()
    for deep, plain in zip(table(tmp_path, "sixteen"), table(tmp_path)[:5], strict=True):
        assert float(deep["confidence"]) == pytest.approx(float(plain["confidence"]), abs=1e-5)


@pytest.mark.parametrize(("shape", "pixels"), [("usual", False), ("non_square", True), ("one_logit", True)])
def test_an_onnx_file_gives_the_checkpoints_table(command, tmp_path, photos, shape, pixels):
    write_onnx(tmp_path / "model.onnx", miniature(tmp_path / "model.ckpt", **SHAPES[shape]), pixels=pixels)
    keys = (*CLASSIFY, "checkpoint=model.onnx")
    command(*CLASSIFY).succeeded()
    command(*keys, folder="onnx").succeeded()
    for ours, theirs in zip(table(tmp_path), table(tmp_path, "onnx"), strict=True):
        assert (ours["path"], ours["label"]) == (theirs["path"], theirs["label"])
        assert float(ours["confidence"]) == pytest.approx(float(theirs["confidence"]), abs=1e-4)
    for key in ("classify.features=true", "classify.explain=1", "backbone.img_size=64"):
        command(*keys, key, folder="refused").refused(key.partition("=")[0], "model.ckpt")


def test_a_model_without_a_head_gives_embeddings_alone(command, tmp_path, photos):
    model = miniature(tmp_path / "model.ckpt", logits=0, classes=None)
    command(*CLASSIFY).refused("has no head", "classify.features=true")
    command(*CLASSIFY, "classify.features=true").succeeded()
    images = inputs_by_timm(model, [photos / row["path"] for row in table(tmp_path)])
    np.testing.assert_allclose(
        np.load(tmp_path / "run/features.npy"), model.network(images).detach(), atol=1e-5
    )


def test_unnamed_classes_are_numbered_or_named_by_the_user(command, tmp_path, photos):
    model = trained("test_vit", classes=None)
    save_checkpoint(tmp_path / "model.ckpt", model)
    assert "numbered from 0" in command(*CLASSIFY).succeeded()
    command(*CLASSIFY, f"dataset.classes=[{','.join(CLASSES)}]", folder="named").succeeded()
    assert [row["label"] for row in table(tmp_path, "named")] == [
        CLASSES[int(row["label"])] for row in table(tmp_path)
    ]
    command(*CLASSIFY, "dataset.classes=[a,b]", folder="few").refused("lists 2 classes", "predicts 7")


def test_an_export_takes_the_users_class_names(command, tmp_path):
    miniature(tmp_path / "model.ckpt", logits=3, classes=None)
    (tmp_path / "names.txt").write_text("oak\nash\nelm\n")
    keys = ("+experiment=export", "checkpoint=model.ckpt", "export.format=timm", "logger=none")
    assert "numbered from 0" in command(*keys, folder="numbered").succeeded()
    command(*keys, "export.classes=names.txt").succeeded()
    exported = timm.create_model(f"local-dir:{tmp_path}/run/timm")
    assert exported.pretrained_cfg["label_names"] == ["oak", "ash", "elm"]
    command(*keys, "export.classes=[7,8]", folder="few").refused("lists 2 classes", "predicts 3")


def test_a_tailored_model_is_named_in_words(command, tmp_path, photos):
    save_checkpoint(tmp_path / "model.ckpt", cut(pooling="mean")(tmp_path))
    command(*CLASSIFY).succeeded()
    (title,) = {text for text in Page(tmp_path / "run").texts if text.startswith("Labels by")}
    assert title.endswith("at 24 px, 3 blocks, mean pooling")


def test_imagenets_classes_are_described(command, tmp_path, photos):
    model = miniature(tmp_path / "model.ckpt", logits=1000, classes=None)
    model.network.head.bias.data[1] = 50
    save_checkpoint(tmp_path / "model.ckpt", model)
    assert "goldfish" in command(*CLASSIFY).succeeded()
    assert {(row["label"], row["description"]) for row in table(tmp_path)} == {("n01443537", "goldfish")}


@pytest.mark.parametrize(
    ("key", "words"),
    [
        ("checkpoint=null", "no weights"),
        ("checkpoint=absent.onnx", "absent.onnx: cannot be read"),
        ("checkpoint=notes.onnx", "no ONNX file"),
        ("dataset.root=null", "dataset.root=FOLDER"),
        ("dataset.root=absent", "does not exist"),
        ("dataset.root=notes.onnx", "no readable image"),
        ("dataset.root=phone", "Convert 1.heic"),
        ("dataset=cifar10", "reads files"),
        ("dataset.classes=[d,c,b,a]", "names its own classes"),
        ("dataset.val_fraction=0.5", "does not read it"),
        ("trainer.devices=2", "one device"),
        ("classify.top=0", "classify.top"),
    ],
)
def test_bad_input_leaves_no_folder(command, tmp_path, photos, model, key, words):
    (tmp_path / "notes.onnx").write_text("some words")
    (tmp_path / "phone").mkdir()
    (tmp_path / "phone/1.heic").touch()
    command(*CLASSIFY, key).refused(words)
    assert not (tmp_path / "run").exists()
