"""One file on one or more HTTP hosts, read in order through parallel range requests."""

import re
import threading
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from http.client import responses

import requests
import urllib3

from igb.errors import IGBError
from igb.pipelines.official.hosts import Address

CONNECTIONS = 16
TIMEOUT_SECONDS = 30.0
# The waits between rounds of all hosts, while no byte arrives. A first contact gives up sooner.
BACKOFF_SECONDS = (0.2, 1.0, 2.0, 4.0, 8.0, 15.0, 30.0, 60.0, 60.0)
_FIRST_CONTACT_WAITS = 3
_LEAST_PIECE, _MOST_PIECE = 256 << 10, 8 << 20
_READ_BYTES = 1 << 20


class DownloadError(IGBError):
    """A download cannot go on. What it has fetched is kept for the next try."""


class FileChangedError(DownloadError):
    """A host now serves another version of a file."""


class ChecksumError(DownloadError):
    """The stored bytes of a file are not the published ones."""


class _RefusedError(Exception):
    """A host cannot serve the file, and asking again at once would not help."""


_PASSING = (OSError, urllib3.exceptions.HTTPError)  # requests' own errors are OSErrors.


@dataclass(frozen=True)
class Version:
    """A file as one host serves it. `tag` is its ETag, or else its date."""

    url: str
    size: int
    tag: str | None


def new_session() -> requests.Session:
    """Return a session that keeps a connection open for each thread."""
    session = requests.Session()
    for scheme in ("http://", "https://"):
        session.mount(scheme, requests.adapters.HTTPAdapter(pool_maxsize=CONNECTIONS))
    session.headers["Accept-Encoding"] = "identity"
    return session


class RemoteFile:
    """Finds the first host that serves the file, and moves on to the next when that one fails.

    Bytes from different hosts are mixed only if a checksum will vouch for the result
    (`is_checked`), or the hosts give the same tag.
    """

    def __init__(
        self, session: requests.Session, name: str, addresses: Sequence[Address], is_checked: bool
    ) -> None:
        self.name = name
        self._session, self._addresses, self._is_checked = session, list(addresses), is_checked
        self._probe()

    def continues(self, earlier: Version) -> bool:
        """Whether bytes fetched from an earlier version can be kept."""
        if earlier.url != self.version.url and not self._agrees(earlier):
            self._prefer(earlier.url)
            self._probe()
        return self._agrees(earlier) and (self._is_checked or earlier.tag is not None)

    def chunks(self, start: int, stop: int) -> Generator[bytes, None, None]:
        """Yield a range of bytes. Close the generator to stop the requests."""
        stopped = threading.Event()
        if not self.has_ranges:
            yield from self._receive(start, stop, stopped)
            return
        step = min(max((stop - start) // (8 * CONNECTIONS), _LEAST_PIECE), _MOST_PIECE)
        pending: deque[Future[list[bytes]]] = deque()
        pool = ThreadPoolExecutor(CONNECTIONS)
        try:
            for at in range(start, stop, step):
                pending.append(pool.submit(list, self._receive(at, min(at + step, stop), stopped)))
                if len(pending) == 2 * CONNECTIONS:
                    yield from pending.popleft().result()
            while pending:
                yield from pending.popleft().result()
        finally:
            stopped.set()
            pool.shutdown(wait=False, cancel_futures=True)

    def _probe(self) -> None:
        problems: dict[str, str] = {}
        refused: set[str] = set()
        for address in self._attempts(
            BACKOFF_SECONDS[:_FIRST_CONTACT_WAITS], refused, threading.Event()
        ):
            try:
                with self._request(address, 0, 1) as response:
                    self.version = _version(address, response)
                    self.has_ranges = response.status_code == 206
                    if self.has_ranges:
                        response.raw.read(1)  # Which lets the connection be used again.
                    self._prefer(address.url)
                    return
            except (_RefusedError, *_PASSING) as error:
                _note(error, address, problems, refused)
        raise self._failure(problems)

    def _receive(self, start: int, stop: int, stopped: threading.Event) -> Iterator[bytes]:
        problems: dict[str, str] = {}
        refused: set[str] = set()
        while start < stop:
            before = start
            for address in self._attempts(BACKOFF_SECONDS, refused, stopped):
                try:
                    with self._request(address, start, stop) as response:
                        for chunk in self._body(address, response, start, stop, bool(problems)):
                            start += len(chunk)
                            yield chunk
                            if stopped.is_set():
                                return
                except (_RefusedError, *_PASSING) as error:
                    _note(error, address, problems, refused)
                if start > before:
                    self._prefer(address.url)
                    break
            else:
                raise self._failure(problems)

    def _attempts(
        self, waits: Sequence[float], refused: set[str], stopped: threading.Event
    ) -> Iterator[Address]:
        for wait in (0, *waits):
            addresses = [address for address in self._addresses if address.url not in refused]
            if not addresses or stopped.wait(wait):
                return
            yield from addresses

    def _request(self, address: Address, start: int, stop: int) -> requests.Response:
        response = self._session.get(
            address.url,
            params=address.query,
            auth=address.login,
            headers={"Range": f"bytes={start}-{stop - 1}"},
            stream=True,
            timeout=TIMEOUT_SECONDS,
        )
        if (status := response.status_code) in (200, 206):
            return response
        response.close()
        if status == 416 and start:
            raise self._changed()
        kind = _BusyError if status >= 500 or status in (408, 429) else _RefusedError
        raise kind(f"HTTP {status} {responses.get(status, '')}")

    def _body(
        self, address: Address, response: requests.Response, start: int, stop: int, is_retry: bool
    ) -> Iterator[bytes]:
        if not self._agrees(_version(address, response)):
            if address.url == self.version.url:
                raise self._changed()
            raise _RefusedError("it may serve another version of the file")
        at = 0
        if response.status_code == 206:
            if not response.headers["Content-Range"].startswith(f"bytes {start}-"):
                raise _RefusedError("it answered with the wrong range")
            at = start
        elif self.has_ranges and stop - start < self.version.size:
            raise _RefusedError("it ignored a range request")
        # `read` is faster, but loses what it holds if the connection drops.
        read = response.raw.read1 if is_retry else response.raw.read
        while at < stop:
            chunk = read(min(_READ_BYTES, stop - at))
            if not chunk:
                raise _BusyError("the answer ended early")
            if wanted := chunk[max(start - at, 0) :]:
                yield wanted
            at += len(chunk)

    def _agrees(self, other: Version) -> bool:
        ours = self.version
        if other.url == ours.url or other.size != ours.size:
            return other == ours
        return self._is_checked or (ours.tag is not None and other.tag == ours.tag)

    def _prefer(self, url: str) -> None:
        self._addresses = sorted(self._addresses, key=lambda address: address.url != url)

    def _changed(self) -> FileChangedError:
        return FileChangedError(
            f"{self.version.url} changed on the server during the download. Run this again."
        )

    def _failure(self, problems: dict[str, str]) -> DownloadError:
        lines = "".join(f"  {url}: {problem}\n" for url, problem in problems.items())
        return DownloadError(
            f"Could not fetch {self.name}:\n{lines}Run this again to resume, or give another "
            "host with --mirror URL."
        )


class _BusyError(ConnectionError):
    """A host failed in a way that may pass."""


def _note(error: Exception, address: Address, problems: dict[str, str], refused: set[str]) -> None:
    # A library's message may quote the URL's query, so only its kind is shown.
    is_ours = isinstance(error, _RefusedError | _BusyError)
    problems[address.url] = str(error) if is_ours else f"no answer ({type(error).__name__})"
    if isinstance(error, _RefusedError):
        refused.add(address.url)


def _version(address: Address, response: requests.Response) -> Version:
    headers = response.headers
    field = "Content-Range" if response.status_code == 206 else "Content-Length"
    size = re.fullmatch(r"(?:bytes \d+-\d+/)?(\d{1,18})", headers.get(field, ""))
    if not size or not int(size[1]):
        raise _RefusedError("it does not give the file's size")
    return Version(address.url, int(size[1]), headers.get("ETag") or headers.get("Last-Modified"))
