import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

from tests.e2e.commands import ROOT, read_result, read_rows, run, run_folders, run_here, started
from tests.e2e.miniature import ARCHS, TABLE
from vitlab.benchmarks.published import PUBLISHED
from vitlab.storage.download import RemoteFile
from vitlab.storage.locations import cache_dir

TINY = PUBLISHED["ood_tiny"].relative_path
QUICK = ("+experiment=proxy_tiny", "proxy.engine=closed_form", "logger=none")


def test_no_arguments_list_the_experiments(tmp_path):
    lines = run(cwd=tmp_path, python=[]).succeeded().splitlines()
    listed = dict(line.split(maxsplit=1) for line in lines if line.startswith("  "))
    assert listed.keys() == {path.stem for path in (ROOT / "conf/experiment").glob("*.yaml")}
    assert listed["proxy_tiny"].startswith("Rank 1,001")
    assert not list(tmp_path.iterdir())


def test_without_the_table_a_seeded_sample_is_ranked(tmp_path):
    closing = run_here(*QUICK, cwd=tmp_path).succeeded().split("\n\n")[-1]
    for words in ("Nothing was correlated", f"save it as {cache_dir() / TINY}", "closed form"):
        assert words in closing
    (folder,) = run_folders(tmp_path / "outputs")
    rows, metrics = read_rows(folder / "scores.csv"), read_result(folder)["metrics"]
    assert metrics["n"] == len({row["arch"] for row in rows}) == 1000
    assert all(5e6 <= int(row["params"]) <= 7e6 and not row["accuracy"] for row in rows)
    assert "spearman" not in metrics

    for seed in (0, 1):
        run_here(*QUICK, f"seed={seed}", f"hydra.run.dir={seed}", cwd=tmp_path).succeeded()
    assert read_rows(tmp_path / "0/scores.csv") == rows != read_rows(tmp_path / "1/scores.csv")


def test_the_forward_pass_ranks_the_real_table(tmp_path, data_file):
    data = data_file(TINY).parents[1]
    said = run("+experiment=proxy_tiny", "logger=none", cwd=tmp_path, env={"VITLAB_DATA": data}).succeeded()
    (folder,) = run_folders(tmp_path)
    result = read_result(folder)
    metrics = result["metrics"]
    assert (metrics["n"], metrics["from_cache"], result["details"]["engine"]) == (1001, 0, "forward")
    assert metrics["spearman"] >= 0.835
    assert result["provenance"]["inputs"]["benchmark"]["sha256"] == PUBLISHED["ood_tiny"].sha256
    assert f"ρ = {metrics['spearman']:.3f}" in said


@pytest.mark.parametrize(("size", "least", "most"), [("small", 15e6, 19e6), ("base", 45e6, 47e6)])
def test_the_larger_tables_keep_to_the_papers_ranges(tmp_path, data_file, monkeypatch, size, least, most):
    monkeypatch.setenv("VITLAB_DATA", str(data_file(PUBLISHED[f"ood_{size}"].relative_path).parents[1]))
    run_here(f"+experiment=proxy_{size}", *QUICK[1:], "hydra.run.dir=run", cwd=tmp_path).succeeded()
    assert read_result(tmp_path / "run")["details"]["space"] == f"autoformer_{size}"
    assert all(least <= int(row["params"]) <= most for row in read_rows(tmp_path / "run/scores.csv"))


def test_the_table_is_downloaded_once_and_vitlab_data_comes_first(tmp_path, monkeypatch):
    place = "benchmarks/table.csv"
    (tmp_path / "data/benchmarks").mkdir(parents=True)
    (tmp_path / "data" / place).write_bytes(TABLE.encode())
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *args):
            requests.append(self.path)

    def table_used(name):
        run_here(*QUICK, f"hydra.run.dir={name}", cwd=tmp_path).succeeded()
        result = read_result(tmp_path / name)
        assert result["metrics"]["n"] == len(ARCHS)
        assert yaml.safe_load((tmp_path / name / "config.yaml").read_text())["benchmark"]["path"] is None
        return result["provenance"]["inputs"]["benchmark"]["path"]

    monkeypatch.setenv("VITLAB_DOWNLOAD", "1")
    monkeypatch.setenv("no_proxy", "*")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "data")) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url, sha256 = f"http://127.0.0.1:{server.server_port}/{place}", hashlib.sha256(TABLE.encode())
        monkeypatch.setitem(PUBLISHED, "ood_tiny", RemoteFile(url, sha256.hexdigest(), place))
        try:
            assert table_used("first") == table_used("second") == str(cache_dir() / place)
            monkeypatch.setenv("VITLAB_DATA", "data")
            assert table_used("third") == str(tmp_path / "data" / place)
        finally:
            server.shutdown()
    assert requests == [f"/{place}"]


@pytest.mark.parametrize(
    ("arguments", "status"),
    [([], 141), (["--help"], 141), (["+experiment=inspect", "arch=autoformer:d192:h3-4:r3.5-4"], 0)],
)
def test_output_that_nobody_reads_is_no_error(tmp_path, arguments, status):
    with started(*arguments, cwd=tmp_path, python=[]) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", status)
