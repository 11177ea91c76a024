"""The downloader, against a server on this machine. The real addresses are never requested."""

import hashlib
import io
import shutil
import stat
import subprocess
import sys
import tarfile
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from sdgbench.orchestrator.data import staging
from sdgbench.orchestrator.data import transfer as module
from sdgbench.orchestrator.data.download import Download, DownloadError, fetch, is_fetched
from sdgbench.orchestrator.data.download_urls import DOWNLOADS, STEPS
from sdgbench.orchestrator.data.unpack import is_archive
from sdgbench.orchestrator.registry.catalog import BENCHMARKS

FILES = {"fog/1/a.jpg": b"a" * 900, "fog/2/b.jpg": b"b" * 900, "snow/1/c.jpg": b"c" * 900}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.path not in self.server.files:
            self.send_error(404)
            return
        body, headers = self.server.files[self.path]
        with suppress(ConnectionError):
            self.send_response(200)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body[:1])
            self.server.flowing.wait(30)
            self.wfile.write(body[1:])

    def log_message(self, *args):
        pass


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.requests, self.flowing = {}, [], threading.Event()
        self.flowing.set()

    def offer(self, name, body, headers=None, **fields):
        self.files[f"/{name}"] = body, {"Content-Length": len(body)} if headers is None else headers
        url = f"http://127.0.0.1:{self.server_port}/{name}"
        return replace(Download(url, f"md5:{hashlib.md5(body).hexdigest()}", len(body), "set/images"), **fields)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(module, "_PAUSES", (0,))
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.flowing.set()
        server.shutdown()


@pytest.fixture
def data(tmp_path):
    write(tmp_path / "data", {"notes.txt": b"mine"})
    return tmp_path / "data"


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def tree(folder):
    return {str(path.relative_to(folder)): path.read_bytes() if path.is_file() else None for path in folder.rglob("*")}


def files_in(folder):
    return {name: content for name, content in tree(folder).items() if content is not None}


def packed(name, files=FILES, special=None):
    """An archive of `files`, then a member called odd of the tar type or zip mode `special`."""
    buffer = io.BytesIO()
    if name.endswith(".zip"):
        with zipfile.ZipFile(buffer, "w") as archive:
            for path, content in files.items():
                archive.writestr(zipfile.ZipInfo(path), content)
            if special:
                member = zipfile.ZipInfo("odd")
                member.external_attr = special << 16
                archive.writestr(member, "fog/1/a.jpg")
    else:
        with tarfile.open(fileobj=buffer, mode="w:gz" if name.endswith(".gz") else "w") as archive:
            for path, content in files.items():
                member = tarfile.TarInfo(path)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
            if special:
                member = tarfile.TarInfo("odd")
                member.type, member.linkname = special, "fog/1/a.jpg"
                archive.addfile(member)
    return buffer.getvalue()


def fails(download, data, cause):
    """The error names the address and the cause, and nothing in or beside `data` has changed."""
    before = tree(data.parent)
    with pytest.raises(DownloadError, match=cause) as error:
        fetch(download, data)
    assert download.url in str(error.value)
    assert tree(data.parent) == before


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz", "a.zip"])
def test_an_archive_is_unpacked_and_a_rerun_skips_it(server, data, name):
    download = server.offer(name, packed(name), makes=("fog/1", "snow"))
    assert not is_fetched(download, data)
    fetch(download, data)
    assert is_fetched(download, data)
    fetch(download, data)
    assert files_in(data / "set/images") == FILES
    assert {path.name for path in data.iterdir()} == {"notes.txt", "set"}
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "checksum", [None, *(f"{kind}:{hashlib.sha256(b'a.jpg 0').hexdigest()}" for kind in ("sha256", "lines"))]
)
def test_a_plain_file_goes_into_a_new_data_folder(server, tmp_path, capsys, checksum):
    download = server.offer("list.txt", b"a.jpg 0", headers={}, checksum=checksum, size=None, into="")
    fetch(download, tmp_path / "new")
    assert tree(tmp_path / "new") == {"list.txt": b"a.jpg 0"}
    assert is_fetched(download, tmp_path / "new")
    assert ("no checksum is published" in capsys.readouterr().err) == (checksum is None)


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_is_a_bar_only_on_a_terminal(server, data, capsys, monkeypatch, terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    fetch(server.offer("big.bin", bytes(8_000_000)), data)
    out, err = capsys.readouterr()
    assert ("100%" in err) == terminal
    assert err.count(" of 8.0 MB") == (0 if terminal else 4)
    assert not out


UNKNOWN = {"checksum": None, "size": None}


@pytest.mark.parametrize(
    ("name", "body", "options", "cause"),
    [
        ("a.tar", packed("a.tar"), {"checksum": "md5:" + "0" * 32}, "wrong checksum"),
        ("a.txt", b"a.jpg 0", {"checksum": "lines:" + "0" * 64}, "wrong checksum"),
        ("a.txt", b"12345", {"headers": {"Content-Length": 9}, **UNKNOWN}, "broke off after 5 of 9"),
        ("a.txt", b"12345", {"headers": {}, "size": 9}, "broke off after 5 of 9"),
        ("a.txt", b"9\r\n12345", {"headers": {"Transfer-Encoding": "chunked"}, **UNKNOWN}, "broke off"),
        ("a.txt", b"12345", {"size": 9}, "offers 5 bytes"),
        ("a.txt", b"12345", {"headers": {}, "size": 3}, "more than the expected 3"),
        ("a.txt", b"", UNKNOWN, "empty file"),
        ("a.txt", b"\n<!DOCTYPE html><p>Moved", UNKNOWN, "HTML page"),
        ("a.zip", b"<html><p>Sign in", {"size": 999}, "HTML page"),
        ("a.zip", packed("a.zip")[:-40], {}, "cannot be unpacked"),
        ("a.tar.gz", packed("a.tar.gz")[:-60], {}, "cannot be unpacked"),
        ("a.tar", packed("a.tar"), {"makes": ("rain",)}, "does not contain rain"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_changes_nothing(server, data, name, body, options, cause):
    fails(server.offer(name, body, **options), data, cause)


def test_a_missing_file_does_not_even_leave_the_data_folder(server, tmp_path):
    download = server.offer("a.tar", b"x")
    server.files.clear()
    fails(download, tmp_path / "new", "answered 404")


def test_a_silent_server_times_out(server, data, monkeypatch):
    monkeypatch.setattr(module, "_TIMEOUT", 0.05)
    server.flowing.clear()
    fails(server.offer("a.txt", b"12345"), data, "no answer for 0.05 seconds")


@pytest.mark.parametrize("size_known", [True, False])
def test_there_must_be_room_for_the_archive_and_its_content(server, data, monkeypatch, size_known):
    body = packed("a.tar")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=len(body) + 1))
    fails(server.offer("a.tar", body, size=len(body) if size_known else None), data, "not enough disk space")
    assert len(server.requests) == (0 if size_known else 1)


@pytest.mark.parametrize("name", ["a.tar", "a.zip"])
@pytest.mark.parametrize("member", ["../../notes.txt", "fog/../../../../out.txt", "{data}/notes.txt"])
def test_paths_that_leave_the_folder_are_refused(server, data, name, member):
    body = packed(name, {**FILES, member.format(data=data): b"theirs"})
    fails(server.offer(name, body), data, "points outside")


@pytest.mark.parametrize(
    ("name", "special"),
    [("a.tar", tarfile.SYMTYPE), ("a.tar", tarfile.LNKTYPE), ("a.tar", tarfile.CHRTYPE), ("a.zip", stat.S_IFLNK)],
)
def test_links_and_devices_are_refused(server, data, name, special):
    fails(server.offer(name, packed(name, special=special)), data, "'odd' is a link or a device")


@pytest.mark.parametrize(
    ("owner", "step", "calls"), [(module, "decimal", 1), (tarfile.TarFile, "extract", 2), (Path, "rename", 2)]
)
def test_ctrl_c_while_receiving_unpacking_or_moving_changes_nothing(server, data, monkeypatch, owner, step, calls):
    download, before, original = server.offer("a.tar", packed("a.tar")), tree(data), getattr(owner, step)

    def interrupted(*args, **kwargs):
        nonlocal calls
        result = original(*args, **kwargs)
        calls -= 1
        if calls == 0:
            raise KeyboardInterrupt
        return result

    monkeypatch.setattr(owner, step, interrupted)
    with pytest.raises(KeyboardInterrupt):
        fetch(download, data)
    assert tree(data) == before


def test_what_a_killed_process_left_is_cleared(server, data):
    download = server.offer("a.tar", packed("a.tar"), makes=("fog", "snow"))
    server.flowing.clear()
    code = f"from sdgbench.orchestrator.data.download import *; fetch({download!r}, Path({str(data)!r}))"
    with subprocess.Popen([sys.executable, "-c", code], cwd=Path(__file__).parents[2]) as process:
        try:
            wait_for(lambda: server.requests)
        finally:
            process.kill()
    write(data / staging._STAGING / "ready", {"fog/half.jpg": b"h", "snow/half.jpg": b"h"})
    assert not is_fetched(download, data)
    server.flowing.set()
    fetch(download, data)
    assert files_in(data / "set/images") == FILES
    assert {path.name for path in data.iterdir()} == {"notes.txt", "set"}


def test_concurrent_calls_take_turns(server, data, monkeypatch):
    said = []
    monkeypatch.setattr(staging, "say", said.append)
    archive, listing = server.offer("a.tar", packed("a.tar"), makes=("fog", "snow")), server.offer("a.txt", b"list")
    server.flowing.clear()
    with ThreadPoolExecutor(3) as pool:
        calls = [pool.submit(fetch, download, data) for download in (archive, archive, listing)]
        wait_for(lambda: sum("waiting" in line for line in said) == 2)
        server.flowing.set()
    assert [call.exception() for call in calls] == [None] * 3
    assert sorted(server.requests) == ["/a.tar", "/a.txt"]
    assert files_in(data / "set/images") == {**FILES, "a.txt": b"list"}
    assert {path.name for path in data.iterdir()} == {"notes.txt", "set"}


def test_the_users_entries_are_kept(server, data, capsys):
    mine = {"fog/1/a.jpg": b"mine", "fog/2/b.jpg": b"mine", "fog/more.txt": b"mine", "a.txt": b"mine"}
    write(data / "set/images", mine)
    fetch(server.offer("a.zip", packed("a.zip"), makes=("fog", "snow")), data)
    assert f"keeping {data / 'set/images/fog'}" in capsys.readouterr().err
    fetch(server.offer("a.txt", b"theirs"), data)
    assert "a.txt: keeping" in capsys.readouterr().err
    assert files_in(data / "set/images") == {**FILES, **mine}


@pytest.mark.parametrize(("makes", "requests"), [(("fog", "snow"), 1), (("fog/1", "fog/2", "snow"), 0)])
def test_an_incomplete_folder_is_an_error_as_early_as_it_can_be_seen(server, data, makes, requests):
    write(data / "set/images", {"fog/1/a.jpg": b"mine"})
    fails(server.offer("a.tar", packed("a.tar"), makes=makes), data, "images/fog already exists but is incomplete")
    assert len(server.requests) == requests


def test_empty_leftovers_do_not_count_as_fetched(server, data):
    write(data / "set/images", {"a.txt": b""})
    (data / "set/images/fog").mkdir()
    for download in (server.offer("a.tar", packed("a.tar"), makes=("fog",)), server.offer("a.txt", b"list")):
        assert not is_fetched(download, data)
        fails(download, data, "already exists but is incomplete")


def test_a_file_in_place_of_the_folder_is_an_error(server, data):
    fails(server.offer("a.txt", b"list", into="notes.txt/splits"), data, "notes.txt is not a folder")


def test_every_domain_has_steps():
    benchmarks = [cls() for cls in BENCHMARKS.classes.values() if cls.needs_data]
    assert STEPS.keys() == {(benchmark.name, domain) for benchmark in benchmarks for domain in benchmark.domains}


def test_the_addresses_are_well_formed():
    assert DOWNLOADS.keys() < STEPS.keys()
    for download in (download for downloads in DOWNLOADS.values() for download in downloads):
        assert bool(download.makes) == is_archive(download.name), download.url
        if download.checksum:
            algorithm, digest = download.checksum.split(":")
            assert len(bytes.fromhex(digest)) == hashlib.new(algorithm.replace("lines", "sha256")).digest_size, (
                download.url
            )
