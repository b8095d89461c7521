"""The most that the disk gives for random rows of a dataset's own files."""

import time
from collections.abc import Iterable
from contextlib import closing

import numpy as np

from igb.loaders.disk.reader import RowFiles, RowReader
from igb.loaders.meter import Meter
from igb.loaders.pool import aligned
from igb.loaders.threads import Crew
from igb.store.array import StoredArray

SECONDS = 0.25  # For each of the trials, of which the best counts.
_TRIALS = 3
_LEAST_ROWS, _MOST_ROWS = 4096, 65536


def read_limit(features: Iterable[StoredArray], rows_at_once: int, threads: int) -> float | None:
    """Return bytes a second with nothing else running, or None where reads cannot be uncached.

    Neighbouring rows share a read, so the rate depends on `rows_at_once`: pass a batch's.
    """
    files, rng = RowFiles(features), np.random.default_rng(0)
    if not files.is_direct:
        return None
    count = min(max(rows_at_once, _LEAST_ROWS), _MOST_ROWS, files.num_rows)
    scratch = aligned(_LEAST_ROWS * files.row_bytes)
    targets = scratch.ctypes.data + np.arange(count) % _LEAST_ROWS * files.row_bytes

    def trial(crew: Crew) -> float:
        meter, started = Meter(), time.perf_counter()
        with closing(RowReader(files, crew, meter)) as reader:
            while not meter.counts or time.perf_counter() - started < SECONDS:
                reader.read(rng.choice(files.num_rows, count, replace=False), targets)
        return meter.counts["disk_bytes"] / meter.seconds["read"]

    with Crew(threads) as crew:
        return max(trial(crew) for _ in range(_TRIALS))
