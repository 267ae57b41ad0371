import pytest
import yaml

from vitlab.data.source import SOURCE_NAMES, Source
from vitlab.errors import VitlabError
from vitlab.storage.locations import conf_dir


def test_each_source_has_a_config_that_builds_it():
    files = list((conf_dir() / "dataset").glob("*.yaml"))
    assert {file.stem for file in files} == set(SOURCE_NAMES)
    for file in files:
        assert Source(**yaml.safe_load(file.read_text())).name == file.stem


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"name": "cifar"}, "valid choices: gaussian, shapes"),
        ({"name": "gaussian", "root": "photos"}, "would not be read"),
        ({"name": "folder", "root": ""}, "dataset.root"),
        ({"name": "folder", "val_fraction": 1}, "dataset.val_fraction"),
        ({"name": "folder", "val_fraction": float("nan")}, "dataset.val_fraction"),
        ({"name": "imagenet", "severity": 1}, "imagenet_c only"),
        ({"name": "imagenet_c", "severity": 6}, "dataset.severity"),
    ],
)
def test_bad_fields_are_named(fields, message):
    with pytest.raises(VitlabError, match=message):
        Source(**fields)
