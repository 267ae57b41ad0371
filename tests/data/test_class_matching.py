import numpy as np
import pytest

from vitlab.data.class_matching import match_classes
from vitlab.data.imageset import ArraySet
from vitlab.errors import VitlabError
from vitlab.models.model_spec import ModelSpec, Preprocessing


def matched(folders, model, labels=None):
    """`model` is its class names, or only their number."""
    labels = labels or tuple(range(len(folders)))
    images = ArraySet(keys=labels, labels=labels, classes=tuple(folders), pixels=np.empty(0))
    spec = ModelSpec(timm_name="net", num_classes=0, preprocessing=Preprocessing())
    return match_classes(images, spec.changed(classes=model)).images


def test_names_decide_not_positions():
    assert matched(["cat", "e\u0301le\u0301phant"], ["\xe9l\xe9phant", "dog", "cat"]).labels == (2, 0)


def test_an_unknown_class_without_images_does_not_matter():
    assert matched(["ant", "cat"], ["cat", "dog"], labels=(1, 1)).labels == (0, 0)


def test_wordnet_ids_find_their_imagenet_index():
    assert matched(["n01443537", "n15075141"], 1000).labels == (1, 999)


def test_unnamed_classes_are_taken_in_order():
    assert matched(["cat", "dog"], 2).labels == (0, 1)


@pytest.mark.parametrize("model", [1000, 12, [f"class {name}" for name in "abcdefghijkl"]])
def test_numbers_are_indices(model):
    assert matched(["10", "2"], model).labels == (10, 2)


def test_numbers_are_names_where_the_model_has_such_names():
    assert matched(["0", "2"], ["0", "10", "2"]).labels == (0, 2)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (0, "has no head"),
        (3, "has 2 classes .* predicts 3"),
        (1000, "WordNet ids"),
        (["cat", "Dog"], r"does not know \(dog\); its classes are cat, Dog"),
        (["cat", "dog", "dog"], "several classes named dog"),
    ],
)
def test_a_mismatch_is_refused(model, message):
    with pytest.raises(VitlabError, match=message):
        matched(["cat", "dog"], model)
