from types import SimpleNamespace

import pytest
from lightning import Trainer
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger

from tests.proxies.node_counts import count_nodes
from tests.search.spaces import params_between
from vitlab.benchmarks.space_files import load_space
from vitlab.errors import VitlabError
from vitlab.proxies.closed_form import ClosedFormScorer
from vitlab.proxies.feature_proxy import FeatureProxy
from vitlab.proxies.forward import ForwardScorer
from vitlab.proxies.recommended import RecommendedScorer
from vitlab.search import module as module_file
from vitlab.search.module import SearchModule
from vitlab.search.strategies import Evolution

STRATEGY = Evolution(
    load_space("micro"), params_between(0, 400_000), population=20, mutations=10, crossovers=10
)
SCORER = ClosedFormScorer(FeatureProxy())


def fit(module, logger=False, **options):
    quiet = {"enable_checkpointing": False, "enable_progress_bar": False, "enable_model_summary": False}
    ckpt_path = options.pop("ckpt_path", None)
    trainer = Trainer(accelerator="cpu", logger=logger, **quiet | {"max_epochs": 1} | options)
    trainer.fit(module, ckpt_path=ckpt_path)
    return module


def test_a_generation_is_a_step_and_each_is_logged(tmp_path):
    logger = CSVLogger(tmp_path)
    module = fit(SearchModule(STRATEGY, SCORER, 65), logger)
    assert [trial.generation for trial in module.archive.trials] == [0] * 20 + [1] * 20 + [2] * 20 + [3] * 5
    header, *rows = (
        line.split(",") for line in (tmp_path / "lightning_logs/version_0/metrics.csv").read_text().split()
    )
    assert [row[header.index("search/evaluations")] for row in rows] == ["20", "40", "60", "65"]
    assert float(rows[-1][header.index("search/best_score")]) == SCORER([module.best])[0]


def test_a_search_by_the_recommended_score_does_not_mix_in_stored_parts_of_another_formula(tmp_path):
    class Earlier:
        is_relative, combine = True, RecommendedScorer().combine

        def parts(self, archs, device):
            return [{"capacity": 1e9 / arch.depth, "log_params": 1.0} for arch in archs]

    path, scorer = tmp_path / "search.json", RecommendedScorer()
    fit(SearchModule(STRATEGY, Earlier(), 20, checkpoint=path))
    continued = fit(SearchModule(STRATEGY, scorer, 60, checkpoint=path))
    assert continued.archive.trials == fit(SearchModule(STRATEGY, scorer, 60)).archive.trials


def test_an_interrupted_search_continues_to_the_undisturbed_history(tmp_path, monkeypatch):
    monkeypatch.setattr(module_file, "SAVE_INTERVAL", 0)
    monkeypatch.setattr(module_file, "WORK_PER_SAVE", 0)
    path, scored = tmp_path / "search.json", []

    def failing(archs, device):
        scored.extend(archs)
        if len(scored) == 60:
            raise MemoryError
        return SCORER(archs)

    with pytest.raises(MemoryError):
        fit(SearchModule(STRATEGY, failing, 100, seed=4, checkpoint=path))
    continued = fit(SearchModule(STRATEGY, failing, 100, seed=4, checkpoint=path))
    assert continued.archive.trials == fit(SearchModule(STRATEGY, SCORER, 100, seed=4)).archive.trials
    assert continued.archive.trials != fit(SearchModule(STRATEGY, SCORER, 100, seed=5)).archive.trials
    assert len(scored) == 120  # only the lost generation was scored twice
    assert fit(SearchModule(STRATEGY, failing, 100, seed=4, checkpoint=path)).best == continued.best
    assert len(scored) == 120


@pytest.mark.parametrize("damage", [lambda text: text[:-9], lambda text: text.replace("h1", "h2", 1)])
def test_a_damaged_checkpoint_is_refused(tmp_path, damage):
    path = tmp_path / "search.json"
    fit(SearchModule(STRATEGY, SCORER, 20, checkpoint=path))
    path.write_text(damage(path.read_text()))
    with pytest.raises(VitlabError, match=r"search\.json: is damaged"):
        fit(SearchModule(STRATEGY, SCORER, 40, checkpoint=path))


def test_kept_prefixes_save_work_within_their_limit_and_change_nothing(monkeypatch):
    nodes_run = count_nodes(monkeypatch)
    scorers = [ForwardScorer(FeatureProxy(u=8), prefix_bytes=limit) for limit in (0, 2**20)]
    for scorer in scorers:
        scorer.prepare(list(STRATEGY.space.extremes()))
    plain, keeping = (fit(SearchModule(STRATEGY, scorer, 120)).archive.trials for scorer in scorers)
    assert [trial.arch for trial in keeping] == [trial.arch for trial in plain]
    assert [trial.score for trial in keeping] == pytest.approx([trial.score for trial in plain], rel=1e-6)
    assert nodes_run(scorers[1]) < 0.9 * nodes_run(scorers[0])
    assert 2**19 < scorers[1].engine.prefixes.bytes <= 2**20


def test_a_checkpoint_that_is_slow_to_write_is_written_less_often(tmp_path, monkeypatch):
    clock, saved = SimpleNamespace(now=0.0), []

    def a_second_a_generation(archs, device):
        clock.now += 1
        return SCORER(archs)

    def slow_save(archive, *_):
        clock.now += 5
        saved.append(len(archive))
        return {}

    monkeypatch.setattr(module_file, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    monkeypatch.setattr(module_file, "search_record", slow_save)
    fit(SearchModule(STRATEGY, a_second_a_generation, 100, checkpoint=tmp_path / "search.json"))
    assert saved == [20, 100]


def test_the_time_limit_holds_across_a_continuation(tmp_path, monkeypatch):
    clock = SimpleNamespace(now=0.0)

    def a_second_a_generation(archs, device):
        clock.now += 1
        return SCORER(archs)

    monkeypatch.setattr(module_file, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    for seconds, generations in [(1.5, 2), (1.5, 2), (3, 3)]:
        module = SearchModule(
            STRATEGY, a_second_a_generation, 900, seconds=seconds, checkpoint=tmp_path / "search.json"
        )
        assert fit(module).archive.generations == generations == clock.now


def test_early_stopping_ends_a_search_that_no_longer_improves():
    module = SearchModule(STRATEGY, lambda archs, device: [1.0] * len(archs), 900, generations_per_epoch=1)
    fit(module, max_epochs=-1, callbacks=EarlyStopping("search/best_score", patience=2, mode="max"))
    assert module.archive.generations == 3


def test_a_search_continues_from_lightnings_own_checkpoint(tmp_path):
    def search(**options):
        return fit(SearchModule(STRATEGY, SCORER, 100, generations_per_epoch=1), **options).archive

    saver = ModelCheckpoint(tmp_path)
    assert search(max_epochs=2, callbacks=saver, enable_checkpointing=True).generations == 2
    assert search(max_epochs=3, ckpt_path=saver.best_model_path).generations == 3
    assert search(max_epochs=-1, ckpt_path=saver.best_model_path).trials == search(max_epochs=-1).trials
