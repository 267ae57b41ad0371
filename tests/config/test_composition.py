import hydra
import pytest

from vitlab.config.composition import plain_values
from vitlab.config.experiments import ROOT_CONFIG, experiments
from vitlab.config.validation import parse_config
from vitlab.errors import VitlabError
from vitlab.storage.locations import conf_dir

OPTIONS = [
    f"{path.parent.name}={path.stem}"
    for group in ("supernet", "proxy", "benchmark", "logger")
    for path in sorted((conf_dir() / group).glob("*.yaml"))
    if path.stem not in ("file", "tensorboard")
]


def configured(*overrides):
    with hydra.initialize_config_dir(str(conf_dir()), version_base="1.3"):
        return parse_config(plain_values(hydra.compose(ROOT_CONFIG, list(overrides))))


@pytest.mark.parametrize("name", experiments())
def test_every_experiment_is_valid_and_described(name):
    assert configured(f"+experiment={name}") != configured()
    assert experiments()[name][0].isupper()


@pytest.mark.parametrize("override", OPTIONS)
def test_every_option_is_valid(override):
    group, option = override.split("=")
    assert getattr(configured(override), group).name == ("entropy" if override == "proxy=auto" else option)


@pytest.mark.parametrize(("text", "count"), [("6M", 6_000_000), ("6e6", 6_000_000), ("null", None)])
def test_counts(text, count):
    assert configured("+experiment=proxy_small", f"benchmark.max_params={text}").benchmark.max_params == count


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("+typo=1", "unknown key 'typo'.*seed"),
        ("+dataset.typo=1", "unknown key 'dataset.typo'.*dataset.root"),
        ("+supernet.typo=1", "unknown key 'supernet.typo'.*checkpoint"),
        ("supernet=autoformer_tiny +supernet.typo=1", "supernet.*typo"),
        (
            "benchmark=ood_tiny +benchmark.fallback.typo=1",
            "benchmark.fallback.typo.*benchmark.fallback.limit",
        ),
        ("+benchmark.path=table.csv", "use benchmark=file"),
        ("benchmark.limit=0", "benchmark.limit=0"),
        ("benchmark.max_params=many", "benchmark.max_params='many'"),
        ("proxy.engine=fast", "proxy.engine='fast'.*closed_form"),
        ("proxy.axis=row", "proxy.axis.*token, embedding"),
        ("proxy.u=1.5", "proxy.u=1.5"),
        ("proxy=min_eigen proxy.u=2 proxy.engine=closed_form", "no closed form"),
        ("proxy.sample_index=random", "proxy.num_inputs"),
        ("trainer.devices=0", "trainer.devices=0.*auto"),
        ("+trainer.gradient_clip_algorithm=value", "without trainer.gradient_clip_val"),
        ("+trainer.max_epochs=3", "set recipe.epochs"),
        ("+experiment=calibrate_demo +trainer.max_time='00:00:01:00'", "fewer steps than its control"),
        (
            "+experiment=calibrate_demo calibration.reuse=a callbacks=early_stopping",
            "do not record callbacks",
        ),
        ("seed=-1", "seed=-1"),
    ],
)
def test_refusals_name_the_key(overrides, words):
    with pytest.raises(VitlabError, match=words):
        configured(*overrides.split())
