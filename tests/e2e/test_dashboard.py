import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.e2e.commands import run, run_here
from vitlab.runtime.dashboard import SECTIONS


@pytest.fixture
def server():
    """Answers as W&B does, and keeps the views that it is sent."""
    views = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            asked = json.loads(gzip.decompress(body) if self.headers["Content-Encoding"] else body)
            viewer = {"id": "1", "entity": "team", "username": "user", "email": "user@example.invalid"}
            answer = {"data": {"viewer": viewer}}
            if "upsertView" in asked["query"]:
                views.append(view := asked["variables"])
                answer = {"data": {"upsertView": {"view": {"id": "2", "name": view["name"]}}}}
                if view["projectName"] == "absent":
                    answer = {"errors": [{"message": "project not found"}]}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{http.server_port}"
        yield {"WANDB_BASE_URL": address, "WANDB_API_KEY": "0" * 40, "WANDB_MODE": None}, views
        http.shutdown()


def test_the_layout_is_saved_as_a_view(tmp_path, server):
    env, views = server
    said = run("--dashboard", "team/vits", cwd=tmp_path, env=env).succeeded()
    assert said.startswith(f"{env['WANDB_BASE_URL']}/team/vits?")
    (view,) = views
    assert (view["entityName"], view["projectName"]) == ("team", "vits")
    sections = json.loads(view["spec"])["section"]["panelBankConfig"]["sections"]
    assert [section["name"] for section in sections] == list(SECTIONS)
    assert '"config:proxy.value.u"' in view["spec"]


def test_a_refusal_is_one_line(tmp_path, server):
    run("--dashboard", "team/absent", cwd=tmp_path, env=server[0]).refused("team/absent", "project not found")


@pytest.mark.parametrize(("place", "words"), [("vitlab", "ENTITY/PROJECT"), ("team/vitlab", "wandb login")])
def test_what_is_missing_is_named(tmp_path, monkeypatch, place, words):
    monkeypatch.setenv("WANDB_BASE_URL", "http://127.0.0.1:9")
    run_here("--dashboard", place, cwd=tmp_path).refused(words)
