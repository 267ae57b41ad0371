"""The same labelled pictures in every layout must read alike."""

import json
from unicodedata import normalize

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.data.pictures import said, write_picture, write_tree
from vitlab.data.source import Source
from vitlab.data.splits import SplitReader, open_split
from vitlab.errors import VitlabError

TRAIN = [("p1", "owl"), ("p2", "owl"), ("p3", "élan"), ("p4", "fox cub"), ("p5", "fox cub")]
TEST = [("q1", "owl"), ("q2", "élan")]
BOTH = {"train": TRAIN, "test": TEST}


def put(root, files):
    """A value of None is a picture, and a list the lines of a text file."""
    for name, lines in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if lines is None:
            write_picture(root / name)
        else:
            (root / name).write_text("\n".join(lines) + "\n", encoding="utf-8")


def pictures(pattern, splits=BOTH):
    return {
        pattern.format(split=split, Split=split.title(), key=key, label=label): None
        for split, rows in splits.items()
        for key, label in rows
    }


def lines(pattern, rows, *header):
    return [*header, *(pattern.format(key=key, label=label) for key, label in rows)]


def read(root, **keys):
    source = Source("folder", str(root), val_fraction=0, **keys)
    sets = {split: open_split(source, split, 0) for split in SplitReader(source, 0).available}
    return {
        split: sorted((images.path(at).stem, images.classes[images.labels[at]]) for at in range(len(images)))
        for split, images in sets.items()
    }


FLAT = pictures("imgs/{key}.jpg")
ONE_HOT = [
    ",".join([key, *(str(int(label == n)) for n in ("owl", "élan", "fox cub"))]) for key, label in TRAIN
]
SPLIT_LAYOUTS = {
    "plain": pictures("{split}/{label}/{key}.jpg"),
    "doubled": pictures("x_{split}/x_{split}/{label}/{key}.jpg") | {"x_pred/x_pred/z.jpg": None},
    "spaced": pictures("all/{Split} Set/{label}/{key}.jpg"),
    "dated": pictures("{split}2017/{label}/{key}.jpg"),
    "camel": pictures("{Split}Images/{label}/{key}.jpg"),
    "split inside the class": pictures("{label}/{split}/{key}.jpg"),
    "container inside the class": pictures("{split}/{label}/images/{key}.jpg"),
    "container inside the split": pictures("{split}/images/{label}/{key}.jpg"),
    "container beside masks": pictures("{split}/images/{label}/{key}.jpg") | {"train/masks/m.png": None},
    "lists": pictures("photos/{label}/{key}.jpg")
    | {f"meta/{split}.txt": lines("{label}/{key}", rows) for split, rows in BOTH.items()}
    | {"meta/labels.txt": ["Owl", "Élan", "Fox cub"], "LICENSE.txt": lines("{label}/{key}.jpg CC-BY", TRAIN)},
    "only a test list": pictures("photos/{label}/{key}.jpg") | {"test.txt": lines("{key}.jpg", TEST)},
    "lists with numbers": pictures("photos/{label}/{key}.jpg")
    | {
        f"{split}_list.txt": [f"{label}/{key}.jpg {len(label)}" for key, label in rows]
        for split, rows in BOTH.items()
    },
    "metadata": pictures("{split}/{key}.jpg")
    | {
        "train/metadata.csv": lines("{key}.jpg,{label},640", TRAIN, "file_name,label,width"),
        "test/metadata.jsonl": [
            json.dumps({"file_name": f"{key}.jpg", "label": label}) for key, label in TEST
        ],
    },
    "a split column": FLAT
    | {
        "all.csv": lines("{key};{label};Training", TRAIN, "shot;kind;use") + lines("{key};{label};TEST", TEST)
    },
    "a table for each split": FLAT
    | {f"{split}.tsv": lines("C:\\old\\{key}.JPG\t{label}", rows, "a\tb") for split, rows in BOTH.items()},
    "icons beside numbered tables": pictures("Train/{label}/{key}.jpg", {"train": TRAIN})
    | pictures("Test/{key}.jpg", {"test": TEST})
    | {"Meta/3.png": None, "Meta/4.png": None, "Meta.csv": ["Path,ClassId", "Meta/3.png,3", "Meta/4.png,4"]}
    | {
        f"{split.title()}.csv": ["ClassId,Path", *(f"{len(c) + (c == 'fox cub')},{k}.jpg" for k, c in rows)]
        for split, rows in BOTH.items()
    },
    "a one-hot table in each split": pictures("{split}/{key}.jpg")
    | {
        f"{split}/_classes.csv": [
            "filename, owl, élan, fox cub",
            *(f"{k}.jpg, {c == 'owl'}, {c == 'élan'}, {c == 'fox cub'}" for k, c in rows),
        ]
        for split, rows in BOTH.items()
    },
    "annotations": pictures("train/{label}/images/{key}.jpg", {"train": TRAIN})
    | pictures("test/images/{key}.jpg", {"test": TEST})
    | {"test/test_annotations.txt": lines("{key}.jpg\t{label}\t0\t3\t63\t60", TEST)}
    | {"train/owl/owl_boxes.txt": ["p1.jpg\t0\t0\t9\t9"]},
}
COMPETITION = pictures("{split}_images/{key}.jpg")
UNSPLIT_LAYOUTS = {
    "competition": COMPETITION
    | {
        "train.csv": lines("{key}.jpg,{label}", TRAIN, "image_id,diagnosis"),
        "test.csv": ["image_id,width", "q1.jpg,3", "q2.jpg,4"],
        "answers_template.csv": lines("{key}.jpg,owl", TEST, "image_id,diagnosis"),
    },
    "one-hot": FLAT | {"train.csv": ["id,owl,élan,fox cub", *ONE_HOT]},
    "one-hot with totals": FLAT | {"train.csv": ["id,owl,élan,fox cub", *ONE_HOT, "Total,2,1,2"]},
    "decomposed accents": FLAT
    | {"x.csv": [normalize("NFD", line) for line in lines("{key},{label}", TRAIN)]},
    "no header": FLAT | {"gt.csv": lines("{key},{label}", TRAIN)},
    "title and index": FLAT
    | {"x.csv": ["Birds", "", ",class,file", *(f"{n},{c},imgs/{k}.jpg" for n, (k, c) in enumerate(TRAIN))]},
    "blank labels": FLAT | {"x.csv": lines("{key},{label}", TRAIN, "id,target") + lines("{key},", TEST)},
    "names and numbers": FLAT
    | {"x.csv": ["path,label,label_name", *(f"{key},{len(label)},{label}" for key, label in TRAIN)]},
    "captions beside class folders": pictures("{label}/{key}.jpg", {"train": TRAIN})
    | {"metadata.csv": lines("{label}/{key}.jpg,photo {key},1", TRAIN, "file_name,text,fold")},
    "a coarser column beside class folders": pictures("{label}/{key}.jpg", {"train": TRAIN})
    | {"x.csv": ["file,category,species", *(f"{k},{c == 'owl'},{c}" for k, c in TRAIN)]},
    "a second copy inside": pictures("{label}/{key}.jpg", {"train": TRAIN})
    | pictures("zoo/{label}/{key}.jpg", {"train": TRAIN}),
    "masks in each class": pictures("{label}/images/{key}.jpg", {"train": TRAIN})
    | pictures("{label}/masks/{key}.png", {"train": TRAIN}),
    "a list beside trimaps": FLAT
    | pictures("annotations/trimaps/{key}.png")
    | {"annotations/trainval.txt": lines("{key} {label}", TRAIN, "#Image CLASS-ID and more words")},
    "placeholders beside a varying column": COMPETITION
    | {
        "train.csv": lines("{key},{label}", TRAIN, "id,label"),
        "test.csv": ["id,width,label", "q1,3,owl", "q2,4,owl"],
    },
    "classes beside a test heap": pictures("{label}/{key}.jpg", {"train": TRAIN}) | {"test/z.jpg": None},
}


@pytest.mark.parametrize("name", SPLIT_LAYOUTS)
def test_a_layout_with_splits(tmp_path, name):
    put(tmp_path, SPLIT_LAYOUTS[name])
    assert read(tmp_path) == BOTH


@pytest.mark.parametrize("name", UNSPLIT_LAYOUTS)
def test_a_layout_whose_other_pictures_have_no_labels(tmp_path, name):
    put(tmp_path, UNSPLIT_LAYOUTS[name])
    assert read(tmp_path) == {"train": TRAIN}


@pytest.mark.parametrize(
    "names",
    [
        ("train_images", "test_images"),
        ("Training Set", "Test Set"),
        ("train_v2", "test_final"),
        ("images", "masks"),
        ("train", "unlabeled"),
        ("scan_images_part_1", "scan_images_part_2"),
    ],
)
def test_a_split_or_a_container_is_never_a_class(tmp_path, names):
    write_tree(tmp_path, dict.fromkeys(names, 3))
    assert read(tmp_path) == {}
    with pytest.raises(VitlabError, match=r"no images sorted into class folders.*dataset\.labels=FILE"):
        open_split(Source("folder", str(tmp_path)), "train", 0)


@pytest.mark.parametrize(
    "names",
    [
        ("bus", "train"),
        ("freight train", "passenger train"),
        ("beaker", "test tube", "train station"),
        ("invalid", "valid"),
        ("cat_images", "dog_images"),
        ("paintings", "photos"),
        ("chart", "image", "table"),
        ("mask", "no_mask"),
        ("pred", "prey"),
    ],
)
@pytest.mark.parametrize("above", ["", "train/", "test/"])
def test_ordinary_words_stay_classes(tmp_path, names, above):
    write_tree(tmp_path, {above + name: 2 for name in names})
    assert read(tmp_path) == {above[:-1] or "train": sorted((n, name) for name in names for n in "01")}


def test_files_named_by_numbers_are_told_apart_by_their_split(tmp_path):
    put(tmp_path, {f"{split}/{n:03}.png": None for split in BOTH for n in range(4)})
    put(tmp_path, {"train.csv": [",id,label", "0,3,1", "1,2,10", "2,1,2", "3,0,1"]})
    images = open_split(Source("folder", str(tmp_path), val_fraction=0), "train", 0)
    assert (images.root.name, images.classes) == ("train", ("1", "2", "10"))
    assert read(tmp_path) == {"train": [("000", "1"), ("001", "2"), ("002", "10"), ("003", "1")]}


@pytest.mark.parametrize(
    ("files", "message", "keys"),
    [
        (
            FLAT | {"x.csv": lines("{key},{label},7", TRAIN, "id,animal,age")},
            r"which column holds the labels \(animal, age\).*dataset.label_column",
            {"label_column": "Animal"},
        ),
        (
            pictures("{label}/{key}.jpg", {"train": TRAIN})
            | {"x.csv": ["file,region", "p1,a", "p2,b", "p3,a", "p4,a", "p5,b"]},
            "dataset.labels=folders",
            {"labels": "folders"},
        ),
        (
            {f"visit {n % 2}/{key}.jpg": None for n, (key, _) in enumerate(TRAIN)}
            | {"x.csv": lines("{key},{label}", TRAIN, "id,label")},
            "dataset.labels=folders or dataset.label_column",
            {"label_column": "label"},
        ),
        (
            COMPETITION
            | {"train.csv": lines("{key},{label}", TRAIN), "sample.csv": lines("{key},{label}", TEST)},
            "sample.csv: labels only test images",
            {"labels": "train.csv"},
        ),
        (
            FLAT
            | {
                "train1.csv": lines("{key},{label}", TRAIN),
                "test2.csv": lines("{key},{label}", TRAIN[1:3]),
                "val2.csv": lines("{key},{label}", TRAIN[3:]),
            },
            "in another split, as folds do",
            {"labels": ("train1.csv",)},
        ),
        (
            FLAT
            | {
                "x.csv": [
                    "id,animal,old,wet,far",
                    *(f"{k},{c},{int(k == 'p1')},{int(k == 'p2')},0" for k, c in TRAIN),
                ]
            },
            "dataset.label_column",
            {"label_column": "animal"},
        ),
        (
            FLAT | {"x.csv": ["left,right,label", *(f"{k},p{6 - int(k[1])},{label}" for k, label in TRAIN)]},
            "left, right all name images.*dataset.image_column",
            {"image_column": "left"},
        ),
        (
            FLAT | {"new.csv": lines("{key},{label}", TRAIN), "old.csv": ["p1,elk", "p2,owl"]},
            "old.csv: line 1: imgs/p1.jpg is labelled both owl and elk.*dataset.labels=FILE",
            {"labels": "new.csv"},
        ),
        (
            {f"{'day' if key in ('p1', 'p4') else 'night'}/{label}/{key}.jpg": None for key, label in TRAIN},
            r"\(day, night\).*dataset.labels=outer or dataset.labels=inner",
            {"labels": "inner"},
        ),
        (
            FLAT | {"x.csv": [*lines("{key},{label}", TRAIN, "id,label"), "gone,owl"]},
            r"x.csv: names 1 image that cannot be found: line 7 \(gone\).*skip_unreadable",
            {"skip_unreadable": True},
        ),
    ],
)
def test_an_ambiguity_names_the_key_that_settles_it(tmp_path, files, message, keys):
    put(tmp_path, files)
    with pytest.raises(VitlabError, match=message):
        read(tmp_path)
    assert read(tmp_path, **keys) == {"train": TRAIN}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["id,age,label", "p1,3,owl", "p2,elk"], "line 3: has fewer than the table's 3 cells: 'p2 elk'"),
        (["id,label", "p1,owl", "p2,elk,young"], "line 3: has more"),
        (["id,owl,elk", "p1,1,0", "p2,1,1"], "line 3: marks both owl and elk"),
        (["id,a,b", "p1,?,0", *(f"p{n},0,1" for n in range(2, 6))], r"line 2: its a is '\?'"),
        (["id,label,split", "p1,owl,train", "p2,elk,2"], "line 3: its split is '2'"),
        (["id,label", "p1,owl", "p2,Owl", "p3,elk"], "spelt both 'Owl' and 'owl'"),
        (["id,label", "gone,owl", "p1,owl", "p2,elk"], r"line 2 \(gone\)"),
        (["gone,owl", "p1,owl", "p2,elk"], r"line 1 \(gone\)"),
        (["id,label", "a.jpg,owl", "b.jpg,elk"], "2 images that cannot be found"),
    ],
)
def test_a_bad_row_is_named(tmp_path, rows, message):
    put(tmp_path, FLAT | {"x.csv": rows})
    with pytest.raises(VitlabError, match=message):
        read(tmp_path)


def test_lists_of_splits_do_not_settle_which_folders_are_classes(tmp_path):
    put(tmp_path, {f"{label[0]}/{label}/{key}.jpg": None for key, label in TRAIN + TEST})
    put(tmp_path, {f"{split}.txt": lines("{key}.jpg", rows) for split, rows in BOTH.items()})
    with pytest.raises(VitlabError, match=r"dataset\.labels=inner"):
        read(tmp_path)
    assert read(tmp_path, labels="inner") == BOTH


def test_a_rare_slip_of_a_class_name_is_that_class(tmp_path):
    put(tmp_path, FLAT | {"x.csv": ["p1,Owl.", "p2,owl", "p3,owl", "p4,owl", "p5,owl", "q1,elk"]})
    assert [label for _, label in read(tmp_path)["train"]] == ["owl"] * 5 + ["elk"]


def test_a_missing_file_is_not_replaced_by_its_namesake(tmp_path):
    put(tmp_path, {"a/1.png": None, "b/2.png": None, "x.csv": ["file,label", "a/1.png,x", "a/2.png,y"]})
    with pytest.raises(VitlabError, match=r"line 3 \(a/2.png\)"):
        read(tmp_path)


def write_parquet(root, split, labels, **more):
    content = [write_picture(root / ".scratch" / f"{split}{n}.png").read_bytes() for n in range(len(labels))]
    table = pa.table({"img": [{"bytes": data, "path": None} for data in content], "kind": labels, **more})
    features = {name: {"names": ["owl", "elk"]} for name in ("kind", *more)}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(table.replace_schema_metadata(metadata), root / f"{split}-00000-of-00001.parquet")


def test_parquet_files_keep_their_class_names_and_hide_their_test_labels(tmp_path):
    for split, labels in {"train": [1, 0, 1], "validation": [0], "test": [-1, -1]}.items():
        write_parquet(tmp_path, split, labels)
    assert read(tmp_path) == {"train": [("0", "elk"), ("1", "owl"), ("2", "elk")], "val": [("0", "owl")]}
    images = open_split(Source("folder", str(tmp_path)), "train", 0)
    assert images.classes == ("owl", "elk") and "Left out 2 images without a label" in said(images)
    assert images.path(0).read_bytes() == (tmp_path / ".scratch/train1.png").read_bytes()


def test_a_doubtful_parquet_file_is_named(tmp_path):
    write_parquet(tmp_path, "train", [0, 1], coarse=[1, 0])
    with pytest.raises(VitlabError, match=r"\(kind, coarse\).*dataset.label_column"):
        read(tmp_path)
    assert read(tmp_path, label_column="coarse") == {"train": [("0", "elk"), ("1", "owl")]}
    (tmp_path / "test.parquet").write_text("version https://git-lfs")
    with pytest.raises(VitlabError, match=r"test\.parquet: is damaged"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("folders", "stated", "classes", "labels"),
    [
        (["cat", "dog"], ("dog", "elk", "cat"), ("dog", "elk", "cat"), (2, 0)),
        (["0", "2"], ("dog", "elk", "cat"), ("dog", "elk", "cat"), (0, 2)),
        (["10", "2"], "numeric", ("2", "10"), (1, 0)),
        (["cat", "dog"], "names.txt", ("dog", "cat"), (1, 0)),
        (["control", "test"], ("control", "test"), ("control", "test"), (0, 1)),
    ],
)
def test_the_user_states_the_order(tmp_path, monkeypatch, folders, stated, classes, labels):
    monkeypatch.chdir(tmp_path)
    put(tmp_path, {"names.txt": ["dog", "", "cat "]})
    root = write_tree(tmp_path / "set", dict.fromkeys(folders, 1))
    images = open_split(Source("folder", root, val_fraction=0, classes=stated), "train", 0)
    assert (images.classes, images.labels) == (classes, labels)
