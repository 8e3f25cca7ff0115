"""Downloads, against a loopback server that misbehaves."""

import hashlib
import random
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import pytest
from miniatures import run_job, tar

from spcl.errors import UserError
from spcl.packs import fetch
from spcl.store.downloads import catalogue, plan_download

PART = fetch.CHUNK_BYTES
BODY = random.Random(0).randbytes(6 * PART)


def sha256(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        fault = self.server.faults.pop(0) if self.server.faults else None
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.starts.append(start)
        if fault == "missing" or start >= len(self.server.body):
            self.send_error(404 if fault == "missing" else 416)
            return
        start = 0 if fault == "no ranges" else start
        body = self.server.body[start:]
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write({"cut": body[:PART], "stall": body[:PART], "corrupt": body[::-1]}.get(fault, body))
        if fault == "stall":
            self.server.finished.wait()

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(fetch, "STALL_SECONDS", 1)
    monkeypatch.setattr(fetch, "PAUSE_SECONDS", 0)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.body, server.faults, server.starts, server.finished = BODY, [], [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/file"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.finished.set()
        server.shutdown()


@pytest.mark.parametrize(
    ("faults", "starts"),
    [
        (["cut"] * 4, [0, 1, 2, 3, 4]),
        (["stall"], [0, 1]),
        (["corrupt"], [0, 0]),
        (["cut", "no ranges"], [0, 1]),
        (["cut", "corrupt"], [0, 1, 0]),
    ],
)
def test_faults_are_survived(tmp_path, server, faults, starts):
    server.faults = list(faults)
    assert fetch.download(server.url, tmp_path / "file", sha256(BODY)).read_bytes() == BODY
    assert server.starts == [PART * start for start in starts]


def test_a_later_run_goes_on_from_the_part_that_was_left(tmp_path, server):
    server.faults = ["cut", "missing", "missing", "missing"]
    with pytest.raises(UserError, match="HTTP 404"):
        fetch.download(server.url, tmp_path / "file", sha256(BODY))
    for _ in range(2):
        assert fetch.download(server.url, tmp_path / "file", sha256(BODY)).read_bytes() == BODY
    assert server.starts == [0, PART, PART, PART, PART]


def test_a_wrong_file_of_full_length_is_replaced(tmp_path, server):
    (tmp_path / "file").write_bytes(BODY[::-1])
    assert fetch.download(server.url, tmp_path / "file", sha256(BODY)).read_bytes() == BODY


def test_a_corrupt_file_is_never_kept(tmp_path, server):
    server.faults = ["corrupt"] * 2
    with pytest.raises(UserError, match="checksum"):
        fetch.download(server.url, tmp_path / "file", sha256(BODY))
    assert not list(tmp_path.iterdir())


def test_an_archive_is_replaced_by_its_contents(tmp_path, server):
    server.body = tar({"set/a.txt": b"a"}, "w:gz")
    fetch.obtain(tmp_path / "set.tgz", {"url": server.url, "checksum": sha256(server.body), "unpack": True}, None)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a.txt", "set"]


def test_an_archive_cannot_write_outside_its_folder(tmp_path):
    (tmp_path / "bad.tar").write_bytes(tar({"../outside.txt": b"a"}))
    with pytest.raises(UserError, match="safely"):
        fetch.unpack(tmp_path / "bad.tar", tmp_path / "inside")
    assert not (tmp_path / "outside.txt").exists()


def test_a_folder_of_copies_is_verified_and_left_alone(tmp_path, monkeypatch):
    for name, about in catalogue()["adain"]["files"].items():
        (tmp_path / name).write_text(name)
        monkeypatch.setitem(about, "checksum", sha256(name.encode()))
    job = plan_download("adain", tmp_path)
    assert job.key == plan_download("adain").key
    assert (run_job(job, tmp_path / "store") / "decoder.pth").read_text() == "decoder.pth"
    assert (tmp_path / "decoder.pth").read_text() == "decoder.pth"
    (tmp_path / "decoder.pth").write_text("other weights")
    with pytest.raises(UserError, match=r"not the published decoder.pth.*adain_weights=.*style_transfer=gram"):
        run_job(job, tmp_path / "another store")


def test_a_refusal_by_the_hub_names_the_ways_out(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise OSError("403 Forbidden")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    with pytest.raises(UserError, match=r"403.*tracer_weights=.*silhouettes=dinov2.*silhouettes=grabcut"):
        run_job(plan_download("tracer"), tmp_path)


def test_the_pinned_paintings_are_the_reference_copies(tmp_path, shared):
    folder = run_job(plan_download("paintings", shared / "data" / "paintings"), tmp_path)
    assert len(list(folder.glob("*.jpg"))) == 3
