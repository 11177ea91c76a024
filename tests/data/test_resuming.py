"""Downloads that break off, from a server on this machine that knows Range and If-Range."""

import hashlib
import random
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from sdgbench.orchestrator.data import download as downloading
from sdgbench.orchestrator.data import transfer
from sdgbench.orchestrator.data.download import Download, DownloadError, fetch
from sdgbench.orchestrator.data.download_urls import STEPS
from tests.data.test_download import FILES, files_in, packed
from tests.support import free_port

BODY, NEWER = (random.Random(seed).randbytes(1000) for seed in (0, 1))
DATE = "Wed, 21 Oct 2015 07:28:00 GMT"


class Handler(BaseHTTPRequestHandler):
    """Each request takes the next of the server's `faults`: a status, or the number of bytes after which it ends."""

    def do_GET(self):
        server, asked, version = self.server, self.headers["Range"], self.headers["If-Range"]
        server.requests.append((asked, version))
        fault = server.faults.pop(0) if server.faults else None
        headers, body, status = dict(server.headers), server.body, 200
        if isinstance(fault, str):
            headers, body, status = {"Retry-After": 7}, b"", int(fault)
        elif asked and "Range" in server.heeds and (version in headers.values() or "If-Range" not in server.heeds):
            start = int(re.fullmatch(r"bytes=(\d+)-", asked)[1])
            headers["Content-Range"] = f"bytes {start}-{len(body) - 1}/{len(body)}"
            body, status = body[start:], 206 if start < len(body) else 416
        self.send_response(status)
        for header in (headers | {"Content-Length": len(body)}).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body[:fault] if isinstance(fault, int) else body)

    def log_message(self, *args):
        pass


@pytest.fixture
def pauses(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(transfer, "time", type("Clock", (), {"sleep": (slept := []).append}))
    return slept


@pytest.fixture
def server(pauses):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.body, server.headers, server.heeds = BODY, {"ETag": '"one"'}, ("Range", "If-Range")
        server.faults, server.requests = [], []
        server.download = Download(f"http://127.0.0.1:{server.server_port}/a.bin", None, None, "")
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("headers", "version"), [({"ETag": '"one"'}, '"one"'), ({"ETag": 'W/"weak"', "Last-Modified": DATE}, DATE)]
)
def test_it_goes_on_after_any_number_of_breaks_that_each_got_further(server, pauses, tmp_path, headers, version):
    server.headers, server.faults = headers, [101] * 8
    fetch(server.download, tmp_path)
    assert files_in(tmp_path) == {"a.bin": BODY}
    assert server.requests == [(None, None), *((f"bytes={start}-", version) for start in range(100, 900, 100))]
    assert pauses == [1] * 8
    assert [path.name for path in tmp_path.iterdir()] == ["a.bin"]


def test_it_gives_up_on_a_busy_server_and_a_later_call_goes_on(server, pauses, tmp_path):
    server.faults = [601, "429", *["503"] * 4]
    with pytest.raises(DownloadError, match=r"answered 503.* 601 bytes are kept"):
        fetch(server.download, tmp_path)
    assert pauses == [1, 7, 15, 30, 60]
    assert not (tmp_path / "a.bin").exists()
    fetch(server.download, tmp_path)
    assert (server.requests[-1][0], files_in(tmp_path)) == ("bytes=600-", {"a.bin": BODY})


@pytest.mark.parametrize("heeds", [("Range", "If-Range"), ("Range",), ()], ids=str)
@pytest.mark.parametrize("newer", [NEWER, NEWER[:300]], ids=["as long", "shorter"])
def test_two_versions_of_a_file_are_never_joined(server, tmp_path, heeds, newer):
    server.faults = [600, "404"]
    with pytest.raises(DownloadError, match="answered 404"):
        fetch(server.download, tmp_path)
    server.body, server.headers, server.heeds = newer, {"ETag": '"two"'}, heeds
    fetch(server.download, tmp_path)
    assert files_in(tmp_path) == {"a.bin": newer}


def test_without_a_validator_it_starts_anew(server, tmp_path):
    server.headers, server.faults = {}, [600]
    fetch(server.download, tmp_path)
    assert (server.requests, files_in(tmp_path)) == ([(None, None)] * 2, {"a.bin": BODY})


def test_a_wrong_file_is_not_kept(server, tmp_path):
    with pytest.raises(DownloadError, match="wrong checksum"):
        fetch(Download(server.download.url, f"md5:{hashlib.md5(NEWER).hexdigest()}", None, ""), tmp_path)
    assert not list(tmp_path.iterdir())


def test_ctrl_c_while_unpacking_costs_no_second_download(server, tmp_path, monkeypatch):
    def interrupted(*arguments):
        raise KeyboardInterrupt

    server.body = packed("a.zip")
    archive = Download(server.download.url.replace(".bin", ".zip"), None, len(server.body), "")
    with monkeypatch.context() as patch:
        patch.setattr(downloading, "unpack", interrupted)
        with pytest.raises(KeyboardInterrupt):
            fetch(archive, tmp_path)
    fetch(archive, tmp_path)
    assert (server.requests[-1][0], files_in(tmp_path)) == (f"bytes={len(server.body) - 1}-", FILES)


def test_a_host_that_never_answered_is_not_waited_for(pauses, tmp_path):
    with pytest.raises(DownloadError, match="cannot connect"):
        fetch(Download(f"http://127.0.0.1:{free_port()}/a.bin", None, None, ""), tmp_path)
    assert pauses == []


def test_old_drive_links_have_their_resource_keys():
    assert "0B8-rUzbwVRk0c054eEozWG9COHM&resourcekey=0-8nyl7K9_x37HlQm34MmrYQ " in STEPS["reid", "market1501"]
    assert "0B_tExHiYS-0veklUZHFYT19KYjg&resourcekey=0-DE7ivVVSn8PwP9fdHvSUfA " in STEPS["digits", "mnist_m"]
