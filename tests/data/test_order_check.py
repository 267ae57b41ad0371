import numpy as np
import pytest

from vitlab.data.order_check import check_class_order
from vitlab.errors import VitlabError


def noisy(answers, classes, accuracy, seed=0):
    random = np.random.default_rng(seed)
    return np.where(
        random.random(len(answers)) < accuracy, answers, random.integers(0, classes, len(answers))
    )


def test_another_order_is_spelled_out():
    labels = np.repeat(range(3), 12)
    with pytest.raises(VitlabError, match=r"dataset.classes=\[dog,elk,cat\]"):
        check_class_order(labels, noisy(np.array([2, 0, 1])[labels], 3, 0.8), ["cat", "dog", "elk"], "net")


def test_one_swap_among_many_classes_is_found():
    labels, logits = np.repeat(range(50), 20), np.array([1, 0, *range(2, 50)])
    with pytest.raises(VitlabError, match=r"c00 is logit 1, c01 is logit 0.*dataset.classes=FILE"):
        check_class_order(labels, noisy(logits[labels], 50, 0.8), [f"c{n:02}" for n in range(50)], "net")


def test_the_numeric_order_is_found_from_one_image_a_class():
    classes = sorted(map(str, range(40)))
    with pytest.raises(VitlabError, match=r"dataset\.classes=numeric"):
        check_class_order(np.arange(40), noisy(np.array(classes, int), 40, 0.8), classes, "net")


@pytest.mark.parametrize(("classes", "each"), [(2, 10), (5, 8), (200, 1), (100, 3)])
@pytest.mark.parametrize("accuracy", [0, 0.3, 0.9])
def test_a_weak_or_good_model_in_the_right_order_passes(classes, each, accuracy):
    labels = np.repeat(range(classes), each)
    for seed in range(10):
        check_class_order(
            labels, noisy(labels, classes, accuracy, seed), list(map(str, range(classes))), "net"
        )


def test_a_model_that_always_names_the_rare_class_passes():
    check_class_order(np.repeat([0, 1], [90, 10]), np.ones(100, int), ["a", "b"], "net")
