"""A loopback file server that limits each connection's rate, as distant object stores do."""

import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

_STEP = 256 << 10


@contextmanager
def serve(root: Path, bytes_per_second: float) -> Iterator[str]:
    """Serve the files under `root`, and yield the base URL."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            path = root / self.path.lstrip("/")
            size, wanted = path.stat().st_size, re.findall(r"\d+", self.headers.get("Range", ""))
            first, last = map(int, wanted or (0, size - 1))
            self.send_response(206 if wanted else 200)
            if wanted:
                self.send_header("Content-Range", f"bytes {first}-{last}/{size}")
            self.send_header("Content-Length", str(last + 1 - first))
            self.send_header("ETag", f'"{path.stat().st_mtime_ns}"')
            self.end_headers()
            started = time.monotonic()
            with path.open("rb") as file:
                for at in range(first, last + 1, _STEP):
                    count = min(_STEP, last + 1 - at)
                    due = started + (at + count - first) / bytes_per_second
                    time.sleep(max(due - time.monotonic(), 0))
                    self.connection.sendfile(file, at, count)

        def log_message(self, *_: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

        def handle_error(self, *_: object) -> None:  # A client hung up.
            pass

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
