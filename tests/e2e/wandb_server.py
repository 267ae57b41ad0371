"""A stand-in for W&B's server on loopback, which keeps the history of its runs."""

import gzip
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HISTORY = "wandb-history.jsonl"


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.histories = {}  # by run id: the rows, by their line in the history file
        self.answering = threading.Event()
        self.answering.set()
        address = f"http://127.0.0.1:{self.server_port}"
        self.env = {
            "WANDB_BASE_URL": address,
            "WANDB_API_KEY": "0" * 40,
            "WANDB_MODE": None,
            # W&B is to ask nothing of any other host.
            "WANDB_X_DISABLE_STATS": "true",
            "WANDB_X_DISABLE_META": "true",
            "WANDB_X_DISABLE_MACHINE_INFO": "true",
            "WANDB_X_STATS_COREWEAVE_METADATA_BASE_URL": address,
            **dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), address),
            **dict.fromkeys(("no_proxy", "NO_PROXY"), "127.0.0.1"),
        }

    def rows(self, run):
        return [row for _, row in sorted(self.histories[run].items())]

    def answer(self, query, variables):
        if "upsertBucket" in query:
            name = variables["name"] or variables["id"]
            self.histories.setdefault(name, {})
            project = {"id": "1", "name": "vitlab", "entity": {"id": "1", "name": "team"}}
            bucket = {"id": name, "name": name, "displayName": name, "project": project}
            return {"upsertBucket": {"bucket": bucket}}
        if "createRunFiles" in query:
            return {"createRunFiles": {"runID": "1", "uploadHeaders": [], "files": []}}
        if "RunResumeStatus" in query:
            return {"model": {"id": "1", "name": "vitlab", "bucket": self.status(variables["name"])}}
        return {"viewer": {"id": "1", "entity": "team", "username": "user"}}

    def status(self, run):
        if run not in self.histories:
            return None
        rows = self.rows(run)
        return {
            "id": run,
            "name": run,
            "historyLineCount": len(rows),
            "historyTail": json.dumps([json.dumps(row) for row in rows[-1:]]),
            **{"eventsLineCount": 0, "logLineCount": 0, "eventsTail": "[]", "summaryMetrics": "{}"},
            **{"config": "{}", "wandbConfig": '{"t": {}}'},
        }

    def append(self, run, stream):
        if history := stream.get("files", {}).get(HISTORY):
            self.histories[run].update(enumerate(map(json.loads, history["content"]), history["offset"]))


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        asked, answer = json.loads(gzip.decompress(body) if self.headers["Content-Encoding"] else body), {}
        self.server.answering.wait()
        if self.path.endswith("/file_stream"):
            self.server.append(self.path.split("/")[-2], asked)
        elif "query" in asked:
            answer = {"data": self.server.answer(asked["query"], asked.get("variables"))}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with Server() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.answering.set()
            server.shutdown()
