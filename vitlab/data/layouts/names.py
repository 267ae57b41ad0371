"""What the name of a folder, a file or a column says about its content."""

import re
import unicodedata

from vitlab.data.source import Split

_SPLIT_WORDS: dict[str, Split] = {
    **dict.fromkeys(("train", "training", "trainval", "trainset"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "valset", "dev", "eval", "evaluation"), "val"),
    **dict.fromkeys(("test", "testing", "testset", "holdout"), "test"),
}
_CONTAINER_WORDS = frozenset(
    {"image", "images", "img", "imgs", "jpg", "jpeg", "jpegimages", "png", "data", "dataset", "set", "files"}
)
_MASK_WORDS = frozenset({"mask", "masks", "trimap", "trimaps", "annotations", "segmentations", "groundtruth"})
_UNLABELLED_WORDS = frozenset({"unlabeled", "unlabelled", "pred", "predict", "prediction", "inference"})


def words(name: str) -> list[str]:
    """Return the lower-case words of a name, without digits: `segTrain_2017` gives seg and train."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def split_in(name: str) -> Split | None:
    """Return the split that a name mentions, unless it mentions none or several."""
    splits = {_SPLIT_WORDS[word] for word in words(name) if word in _SPLIT_WORDS}
    return splits.pop() if len(splits) == 1 else None


def decoration(name: str) -> list[str]:
    """Return the words of a name, without those that name a split."""
    return [word for word in words(name) if word not in _SPLIT_WORDS]


def container_words(name: str) -> list[bool]:
    """Return, for each word that names no split, whether it just means pictures, as `images` does."""
    return [word in _CONTAINER_WORDS for word in decoration(name)]


def is_unlabelled(name: str) -> bool:
    """Return whether a folder's name says that its pictures have no labels."""
    rest = [word for word in words(name) if word not in _CONTAINER_WORDS]
    return len(rest) == 1 and rest[0] in _UNLABELLED_WORDS


def is_masks(name: str) -> bool:
    """Return whether a folder's name says that it holds masks, if it lies beside the pictures themselves."""
    return not _MASK_WORDS.isdisjoint(words(name))


def composed(name: str) -> str:
    """Return a name with its accents composed. macOS decomposes those of folder names."""
    return unicodedata.normalize("NFC", name)


def folded(name: str) -> str:
    """Return a name without regard to its case and the encoding of its accents."""
    return composed(name).casefold().strip()


def spelling(name: str) -> str:
    """Return a class name in a form that ignores slips.

    `Daisy`, `daisy.` and a full-width `daisy` all give the same.
    """
    return folded(unicodedata.normalize("NFKC", name)).rstrip(".")
