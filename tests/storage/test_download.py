import hashlib
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from vitlab.errors import UnavailableError, VitlabError
from vitlab.storage import download
from vitlab.storage.download import RemoteFile, fetch
from vitlab.storage.locations import cache_dir

CONTENT = b'{\n"a": 1\n}\n'
PLACE = "benchmarks/table.json"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.path == "/absent":
            self.send_error(404)
            return
        if self.path == "/silent":
            time.sleep(1)
            return
        body = {"/portal": b"<html>Log in</html>", "/cut": CONTENT[:-1]}.get(self.path, CONTENT)
        self.send_response(200)
        self.send_header("Content-Length", str(len(body) + (self.path == "/cut")))
        self.end_headers()
        with suppress(OSError):
            for byte in body:
                self.wfile.write(bytes([byte]))
                if self.path == "/slow":
                    time.sleep(0.1)

    def log_message(self, *args):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("VITLAB_DOWNLOAD", "1")
    monkeypatch.setenv("no_proxy", "*")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def remote(server, route="/good", place=PLACE):
    url = f"http://127.0.0.1:{server.server_port}{route}"
    return RemoteFile(url, hashlib.sha256(CONTENT).hexdigest(), place)


def put(path, content):
    path.parent.mkdir(parents=True)
    path.write_bytes(content)
    return path


def cached_files():
    return [path for path in cache_dir().rglob("*") if path.is_file()]


def test_a_file_is_downloaded_once(server):
    assert fetch(remote(server)) == fetch(remote(server)) == cache_dir() / PLACE
    assert (cache_dir() / PLACE).read_bytes() == CONTENT
    assert len(server.requests) == 1


def test_simultaneous_downloads_leave_one_whole_file(server):
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: fetch(remote(server)).read_bytes(), range(4))) == {CONTENT}
    assert cached_files() == [cache_dir() / PLACE]


@pytest.mark.parametrize("content", [CONTENT, b"\xef\xbb\xbf" + CONTENT.replace(b"\n", b"\r\n")])
def test_the_data_folder_comes_first(server, tmp_path, monkeypatch, content):
    monkeypatch.setenv("VITLAB_DATA", str(tmp_path))
    provided = put(tmp_path / PLACE, content)
    assert fetch(remote(server)) == provided
    assert not server.requests


@pytest.mark.parametrize(
    ("place", "content"), [(PLACE, CONTENT[:-3]), ("benchmarks/table.pth", CONTENT.replace(b"\n", b"\r\n"))]
)
def test_a_damaged_file_in_the_data_folder_is_an_error(server, tmp_path, monkeypatch, place, content):
    monkeypatch.setenv("VITLAB_DATA", str(tmp_path))
    put(tmp_path / place, content)
    with pytest.raises(VitlabError, match="is damaged") as caught:
        fetch(remote(server, place=place))
    assert not isinstance(caught.value, UnavailableError)


def test_a_damaged_cache_entry_is_downloaded_again_if_allowed(server, monkeypatch):
    put(cache_dir() / PLACE, b"")
    monkeypatch.setenv("VITLAB_DOWNLOAD", "0")
    with pytest.raises(VitlabError, match="is damaged") as caught:
        fetch(remote(server))
    assert not isinstance(caught.value, UnavailableError)
    monkeypatch.setenv("VITLAB_DOWNLOAD", "1")
    assert fetch(remote(server)).read_bytes() == CONTENT


def test_downloads_can_be_turned_off(server, monkeypatch):
    monkeypatch.setenv("VITLAB_DOWNLOAD", "0")
    with pytest.raises(UnavailableError, match="VITLAB_DOWNLOAD=0"):
        fetch(remote(server))
    assert not server.requests


@pytest.mark.parametrize(
    ("route", "limits", "cause"),
    [
        ("/absent", {}, "HTTP Error 404"),
        ("/portal", {}, "wrong SHA-256"),
        ("/cut", {}, "cut connection"),
        ("/good", {"MAX_BYTES": 5}, "wrong SHA-256"),
        ("/silent", {"SILENCE_SECONDS": 0.1}, "silent|timed out"),
        ("/slow", {"TOTAL_SECONDS": 0.1}, "too slow"),
    ],
)
def test_a_failed_download_says_what_to_do_and_leaves_nothing(server, monkeypatch, route, limits, cause):
    for name, limit in limits.items():
        monkeypatch.setattr(download, name, limit)
    with pytest.raises(UnavailableError, match=cause) as caught:
        fetch(remote(server, route))
    assert remote(server, route).url in str(caught.value)
    assert str(cache_dir() / PLACE) in str(caught.value)
    assert not cached_files()


@pytest.mark.parametrize(("delay", "cause"), [(0, "no such name"), (30, "silent")])
def test_a_name_look_up_that_fails_or_hangs(server, monkeypatch, delay, cause):
    over = threading.Event()

    def look_up(*args, **kwargs):
        over.wait(delay)
        raise socket.gaierror(-2, "no such name")

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    monkeypatch.setattr(download, "SILENCE_SECONDS", 0.1 if delay else 8)
    with pytest.raises(UnavailableError, match=cause):
        fetch(remote(server))
    over.set()
