"""Where a loader's time goes, and how much it moves."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(frozen=True)
class Span:
    """One stage of one batch, on the clock of `time.perf_counter`."""

    stage: str
    thread: str
    start: float
    stop: float


class Meter:
    """Running totals from all of a loader's threads. With `trace`, it also keeps every span.

    Stages: sample, fetch (and within it read), copy (into the framework's batch, on its device),
    and wait, which is the consumer's. Counts: batches, rows, bytes, cache_hits, disk_reads and
    disk_bytes.
    """

    def __init__(self, trace: bool = False) -> None:
        self.seconds: defaultdict[str, float] = defaultdict(float)
        self.counts: Counter[str] = Counter()
        self.spans: list[Span] = []
        self._trace = trace
        self._lock = threading.Lock()

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        """Add the block's duration to a stage."""
        start = time.perf_counter()
        yield
        stop = time.perf_counter()
        with self._lock:
            self.seconds[stage] += stop - start
            if self._trace:
                self.spans.append(Span(stage, threading.current_thread().name, start, stop))

    def count(self, **amounts: int) -> None:
        """Add to counts."""
        with self._lock:
            self.counts.update(amounts)
