import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.proxies.miniatures import AUTOFORMERS, FAMILIES, proxy_of
from tests.proxies.score_in_processes import CASES, PROXY, CountingScorer, quiet_trainer
from vitlab.errors import VitlabError
from vitlab.proxies.closed_form import ClosedFormScorer
from vitlab.proxies.forward import ForwardScorer
from vitlab.proxies.module import ProxyModule


def predicted(scorer, archs):
    module = ProxyModule(scorer, archs)
    quiet_trainer(devices=1).predict(module, return_predictions=False)
    return module


@pytest.mark.parametrize("family", FAMILIES)
def test_scores_keep_the_order_and_repeats_are_scored_once(family):
    archs = FAMILIES[family] + FAMILIES[family][::-2]
    module = predicted(CountingScorer(PROXY), iter(archs))
    assert module.scores == pytest.approx(ForwardScorer(PROXY)(archs), rel=1e-5)
    assert module.scorer.scored == len(set(archs))
    assert module.progress == (len(set(archs)),) * 2
    assert module.from_cache == 0
    assert module.scoring_seconds > 0


def test_the_closed_form_runs_too():
    scorer = ClosedFormScorer(proxy_of("m1"))
    assert predicted(scorer, AUTOFORMERS).scores == scorer(AUTOFORMERS)


def test_cached_work_is_neither_repeated_nor_timed(tmp_path):
    predicted(ForwardScorer(PROXY, cache_dir=tmp_path), AUTOFORMERS[2:5])
    partly, wholly = (predicted(CountingScorer(PROXY, cache_dir=tmp_path), AUTOFORMERS) for _ in range(2))
    assert partly.scores == pytest.approx(ForwardScorer(PROXY)(AUTOFORMERS), rel=1e-5)
    assert (partly.from_cache, partly.scorer.scored) == (3, 4)
    assert wholly.scores == partly.scores
    assert (wholly.from_cache, wholly.scorer.scored, wholly.scoring_seconds) == (7, 0, 0)


@pytest.mark.parametrize("kind", ["forward", "cached", "closed_form"])
def test_an_empty_list(kind, tmp_path):
    scorer = {
        "forward": ForwardScorer(PROXY),
        "cached": ForwardScorer(PROXY, cache_dir=tmp_path),
        "closed_form": ClosedFormScorer(proxy_of("m1")),
    }[kind]
    module = predicted(scorer, [])
    assert (module.scores, module.from_cache, module.scoring_seconds) == ([], 0, 0)


def test_a_bad_list_is_refused_before_any_trainer_starts():
    with pytest.raises(VitlabError, match="out of range"):
        ProxyModule(ForwardScorer(proxy_of("m1", u=27)), AUTOFORMERS)


@pytest.fixture(scope="module")
def process_results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("processes")
    environment = {key: value for key, value in os.environ.items() if key != "MASTER_PORT"}
    environment |= {"OMP_NUM_THREADS": "1", "MASTER_ADDR": "127.0.0.1"}
    environment["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    with subprocess.Popen(
        [sys.executable, "-m", "tests.proxies.score_in_processes", folder],
        cwd=Path(__file__).parents[2],
        env=environment,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as script:
        try:
            _, errors = script.communicate(timeout=180)
        except BaseException:
            os.killpg(script.pid, signal.SIGKILL)  # a stalled gather would leave its ranks behind
            raise
    assert script.returncode == 0, errors
    return folder


@pytest.mark.parametrize("case", CASES)
def test_every_process_ends_with_the_scores_of_one(case, process_results):
    processes, archs, known = CASES[case]
    ranks = [json.loads(path.read_text()) for path in (process_results / case).glob("rank*.json")]
    expected, work = ForwardScorer(PROXY)(archs), len(set(archs)) - known
    assert len(ranks) == processes
    for rank in ranks:
        assert rank["scores"] == pytest.approx(expected, rel=1e-5)
        assert (rank["backend"], rank["from_cache"]) == ("gloo", known)
    assert len({rank["scoring_seconds"] for rank in ranks}) == 1
    assert sum(rank["scored"] for rank in ranks) == work
    assert sum(rank["scored"] > 0 for rank in ranks) == min(processes, work)
