"""Synthetic files in the release's forms, and a loopback server that can misbehave."""

import hashlib
import io
import os
import re
import tarfile
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import numpy as np
import pytest

from igb.pipelines.official import hosts, release, remote
from igb.store import layout

COUNTS = dict(paper=200, author=90, institute=7, fos=12, journal=5, conference=3)  # noqa: C408
RELATIONS = [
    ("paper", "cites", "paper"),
    ("paper", "written_by", "author"),
    ("author", "affiliated_to", "institute"),
    ("paper", "topic", "fos"),
    ("paper", "published", "journal"),
    ("paper", "venue", "conference"),
]
LABEL_FILES = {"coarse": "paper/node_label_19.npy", "fine": "paper/node_label_2K.npy"}


def npy_bytes(value):
    np.save(buffer := io.BytesIO(), value)
    return buffer.getvalue()


class Mock:
    """One size of the release. With `raw`, it has the headerless files of large and full."""

    def __init__(self, heterogeneous=True, raw=False, seed=0):
        rng = np.random.default_rng(seed)
        self.raw = raw
        self.x = {k: rng.standard_normal((n, 1024), np.float32) for k, n in COUNTS.items()}
        self.ids = {k: rng.permutation(n) * 3**17 + 5 for k, n in COUNTS.items()}
        self.y = {"coarse": rng.integers(19, size=200), "fine": rng.integers(2983, size=200)}
        # No edge reaches the last node of a type, so its count cannot come from the edges.
        self.edges = {
            name: rng.integers([COUNTS[a] - 1, COUNTS[b] - 1], size=(500, 2))
            for a, name, b in RELATIONS
        }
        cites = self.edges["cites"][np.diff(self.edges["cites"])[:, 0] != 0]
        self.edges["cites"] = np.hstack([cites, cites[:, ::-1]]).reshape(-1, 2)
        if not heterogeneous:
            self.x, self.edges = {"paper": self.x["paper"]}, {"cites": self.edges["cites"]}

    def files(self):
        found, encode = {}, np.ndarray.tobytes if self.raw else npy_bytes
        for kind, x in self.x.items():
            is_big = kind in ("paper", "author")
            found[f"{kind}/node_feat.npy"] = encode(x) if is_big else npy_bytes(x)
            ids = {int(key): row for row, key in enumerate(self.ids[kind])}
            found[f"{kind}/{kind}_id_index_mapping.npy"] = npy_bytes(ids)
        for task, y in self.y.items():
            found[LABEL_FILES[task]] = encode(y.astype(np.float32))
        for a, name, b in RELATIONS:
            if name in self.edges:
                found[f"{a}__{name}__{b}/edge_index.npy"] = npy_bytes(self.edges[name])
        return found

    def folder(self, root, size="tiny"):
        for name, data in self.files().items():
            path = root / size / "processed" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        return root / size / "processed"

    def archive(self, size="tiny", extra=(), mode="w:gz"):
        members = {f"{size}/processed/{name}": data for name, data in self.files().items()}
        members[f"{size}/models/model.py"] = b"raise SystemExit"
        options = {"compresslevel": 0} if mode == "w:gz" else {}
        with tarfile.open(fileobj=(buffer := io.BytesIO()), mode=mode, **options) as tar:
            for member in extra:
                tar.addfile(member, io.BytesIO(bytes(member.size)))
            for name, data in sorted(members.items()):
                member = tarfile.TarInfo(name)
                member.size = len(data)
                tar.addfile(member, io.BytesIO(data))
        return buffer.getvalue()

    def check(self, ds):
        assert ds.num_nodes == {kind: len(x) for kind, x in self.x.items()}
        for kind, x in self.x.items():
            assert np.array_equal(ds.features(kind, "roberta")[:], x)
            assert ds.table(kind)["mag_id"].to_pylist() == self.ids[kind].tolist()
        assert ds.num_edges.keys() == self.edges.keys()
        for name, pairs in self.edges.items():
            assert sorted(ds.edges(name).T.tolist()) == np.unique(pairs, axis=0).tolist()
        for task, y in self.y.items():
            assert np.array_equal(ds.labels(task), y)
        assert list(ds.manifest["splits"]) == ["random", "contiguous", "mlperf"]
        assert not (ds.path / ".partial").exists()


@pytest.fixture
def mock():
    return Mock


@pytest.fixture(autouse=True)
def local_and_quick(monkeypatch):
    """No test can reach the real hosts. Small shards and pieces give mocks several of each."""
    monkeypatch.setattr(hosts, "BUCKETS", ())
    monkeypatch.setattr(hosts, "FULL_COPIES", ())
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # No test cuts the power.
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(remote, "BACKOFF_SECONDS", (0.01,) * 3)
    monkeypatch.setattr(remote, "_LEAST_PIECE", 64 << 10)
    monkeypatch.setattr(layout, "SHARD_BYTES", 256 << 10)


@pytest.fixture
def small_full(monkeypatch):
    """Give full as many papers as the mocks have."""
    labelled, pool = {"coarse": 170, "fine": 110}, {"coarse": 170, "fine": 120}
    monkeypatch.setattr(release, "FULL", release.Full(200, labelled, pool, tail_rows=70))


@dataclass
class Request:
    path: str
    query: str
    start: int
    stop: int
    headers: dict


@dataclass
class Host:
    """`fault(request)` may return a status to answer with, or ("drop", bytes sent first)."""

    url: str = ""
    files: dict = field(default_factory=dict)
    requests: list = field(default_factory=list)
    ranges: bool = True
    salt: bytes | None = b""  # Of the ETag; None gives none.
    fault: object = lambda request: None

    def publish(self, mock, size, kind="homogeneous"):
        """Serve a mock under the release's keys, and return its files by name."""
        prefix = {"large": "igb_large/processed", "full": "IGBH/processed"}.get(size)
        files = mock.files() if prefix else {f"igb_{kind}_{size}.tar.gz": mock.archive(size)}
        self.files |= {f"/{prefix or f'igb-{kind}'}/{name}": data for name, data in files.items()}
        return files

    def asked(self, name=""):
        """Return the requests for more than the one byte of a first contact."""
        return [r for r in self.requests if r.stop > 1 and name in r.path]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        host, url = self.server.host, urlsplit(self.path)
        first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
        host.requests.append(Request(url.path, url.query, first, last + 1, dict(self.headers)))
        fault = host.fault(Request(url.path, url.query, first, last + 1, dict(self.headers)))
        data = host.files.get(url.path)
        if isinstance(fault, int) or data is None or first >= len(data):
            self.send_error(fault or (403 if data is None else 416))
            return
        body = data[first : last + 1] if host.ranges else data
        self.send_response(206 if host.ranges else 200)
        if host.ranges:
            self.send_header("Content-Range", f"bytes {first}-{first + len(body) - 1}/{len(data)}")
        if host.salt is not None:
            self.send_header("ETag", f'"{hash(data)}-{host.salt.hex()}"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: fault[1]] if fault else body)
        self.close_connection = bool(fault)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def handle_error(self, *_):  # Clients hang up on purpose.
        pass


@pytest.fixture
def serve():
    servers = []

    def start(**options):
        server = Server(("127.0.0.1", 0), Handler)
        server.host = Host(f"http://127.0.0.1:{server.server_port}", **options)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server.host

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def official(serve, monkeypatch):
    """Publish a mock on two hosts that stand in for the official ones, with its checksums."""
    first, second = serve(), serve(salt=b"other")
    monkeypatch.setattr(hosts, "BUCKETS", (first.url, second.url))

    def publish(mock, size, kind="homogeneous"):
        files = first.publish(mock, size, kind)
        second.files |= first.files
        for name, data in files.items() if size != "large" else ():
            assert name in hosts.MD5[size]
            monkeypatch.setitem(hosts.MD5[size], name, hashlib.md5(data).hexdigest())
        return first, second

    return publish
