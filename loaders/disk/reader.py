"""Read rows of a feature set from its files, past the page cache."""

import errno
import os
import resource
import weakref
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import accumulate
from pathlib import Path

import numpy as np
import psutil

from igb.errors import DamagedDatasetError, InputError
from igb.loaders.disk import requests as planning
from igb.loaders.disk.lanes import SUCCESS, Lane, open_lanes
from igb.loaders.meter import Meter
from igb.loaders.threads import Crew
from igb.store import files
from igb.store.array import StoredArray
from igb.store.schema import Array

_O_DIRECT = getattr(os, "O_DIRECT", 0)
_SPARE_DESCRIPTORS = 1024


class RowFiles:
    """The open files of arrays of one row size. Rows are numbered on through all the arrays."""

    def __init__(self, arrays: Iterable[StoredArray]) -> None:
        arrays = list(arrays)
        (self.row_bytes,) = {array.layout.row_bytes for array in arrays}
        *self.first_rows, self.num_rows = accumulate((a.shape[0] for a in arrays), initial=0)
        found = [
            (first + extent.rows.start, extent)
            for first, array in zip(self.first_rows, arrays, strict=True)
            for extent in array.extents
        ]
        self.paths = [extent.file for _, extent in found]
        self.is_direct = bool(_O_DIRECT)
        _allow_descriptors(len(found))
        descriptors: list[int] = []
        weakref.finalize(self, _close_all, descriptors)
        descriptors.extend(map(self._open, self.paths))
        self.extents = np.array(
            [(first, fd, e.offset) for (first, e), fd in zip(found, descriptors, strict=True)],
            planning.EXTENT,
        )

    def _open(self, path: Path) -> int:
        try:
            descriptor = os.open(path, os.O_RDONLY | _O_DIRECT)
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            descriptor, self.is_direct = os.open(path, os.O_RDONLY), False
        if hasattr(os, "posix_fadvise"):
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_RANDOM)
        return descriptor


class RowReader:
    """Reads for one thread at a time. Close it when done."""

    def __init__(self, source: RowFiles, crew: Crew, meter: Meter) -> None:
        self._source, self._crew, self._meter = source, crew, meter
        self._largest = planning.largest_request(source.row_bytes)
        self._lanes = open_lanes(source.is_direct, crew.size, self._largest)

    def read(self, rows: Array, targets: Array) -> None:
        """Put each row at its target address."""
        source, order = self._source, rows.argsort()
        rows, targets = rows[order], targets[order]
        requests = np.empty(len(rows), planning.REQUEST)
        requests = requests[
            : planning.plan(rows, source.extents, source.row_bytes, self._largest, requests)
        ]
        turn = np.zeros(1, np.int64)

        def serve(lane: Lane) -> None:
            failed = lane.read(requests, turn, source.extents, rows, targets, source.row_bytes)
            if failed != SUCCESS:
                raise self._failure(requests[failed])

        if len(requests):
            with self._meter.timing("read"):
                self._crew.together([partial(serve, lane) for lane in self._lanes[: len(requests)]])
            self._meter.count(disk_reads=len(requests), disk_bytes=int(requests["size"].sum()))

    def close(self) -> None:
        for lane in self._lanes:
            lane.close()

    def _failure(self, request: np.void) -> DamagedDatasetError:
        start, needed = int(request["start"]), int(request["needed"])
        path, extent = (
            self._source.paths[request["extent"]],
            self._source.extents[request["extent"]],
        )
        if (size := os.fstat(extent["descriptor"]).st_size) < start + needed:
            return files.damaged(path, f"is short: it ends at byte {size}, before a row of it")
        return files.damaged(path, f"could not be read at byte {start}: the system gave an error")


def _allow_descriptors(count: int) -> None:
    """Raise the soft limit on open files, often 1,024: the full graph has 8,400 shards."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    count += psutil.Process().num_fds()
    wanted = count + _SPARE_DESCRIPTORS
    if soft != resource.RLIM_INFINITY and soft < wanted:
        if hard != resource.RLIM_INFINITY and hard <= count:
            raise InputError(
                f"placement 'disk' needs {count} open files, and this system allows {hard}. "
                "Raise the limit (ulimit -Hn)."
            )
        allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))


def _close_all(descriptors: Sequence[int]) -> None:
    for descriptor in descriptors:
        os.close(descriptor)
