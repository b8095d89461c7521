"""Read a stored array from its shards' bytes, checking them on the way."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from io import BufferedReader
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from igb.store import files
from igb.store.layout import PAGE_BYTES, SHARD_BYTES, Layout
from igb.store.manifest import ArrayRecord
from igb.store.mapping import Region
from igb.store.schema import Array

_READ_THREADS = 8
# Loaders over the same array share one copy in memory, for as long as any of them lives.
_loaded: WeakValueDictionary[str, Array] = WeakValueDictionary()


@dataclass(frozen=True)
class Extent:
    """Consecutive rows that lie in `file` as a row-major block, from byte `offset`."""

    file: Path
    offset: int
    rows: range


class StoredArray:
    """One array of a dataset. Nothing is read until its rows are asked for."""

    def __init__(self, folder: Path, record: ArrayRecord) -> None:
        self.folder = folder
        self.record = record
        self.layout = Layout(
            tuple(record["shape"]),
            np.dtype(record["dtype"]),
            record["chunk_rows"],
            record["shard_rows"],
        )
        self.shape, self.dtype = self.layout.shape, self.layout.dtype
        self.nbytes = self.layout.nbytes

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.folder, self.record)  # A worker maps the files itself.

    @cached_property
    def mapped(self) -> Array:
        """The whole array as a read-only map of its files."""
        return self.map()

    def map(self, random_reads: bool = False) -> Array:
        """Return a new read-only map; `random_reads` turns the system's read-ahead off."""
        region = Region(self.nbytes)
        for shard, extent in enumerate(self.extents):
            with self._open(shard) as file:
                span = self._span(extent.rows)
                region.place(file.fileno(), span.start, span.stop - span.start)
        if random_reads:
            region.expect_random_reads()
        return region.bytes.view(self.dtype).reshape(self.shape)

    @cached_property
    def extents(self) -> list[Extent]:
        """The array's files in row order, checked as far as a constant cost allows.

        Hashing terabytes at each use is out of the question. One shard's worth, newest first,
        covers all of a small array, and of a large one the shard that was last changed.
        """
        self.check_sizes()
        changed = {n: self._file(n).stat().st_mtime_ns for n in range(len(self.checksums))}
        affordable = max(SHARD_BYTES // (self.layout.shard_rows * self.layout.row_bytes), 1)
        for shard in sorted(changed, key=changed.__getitem__, reverse=True)[:affordable]:
            self.verify_shard(shard)
        return [Extent(self._file(shard), 0, self.layout.rows(shard)) for shard in changed]

    @cached_property
    def checksums(self) -> list[str]:
        """The checksum of each shard's file."""
        metadata = files.read_record(self.folder / "zarr.json", self.record["checksum"])
        return list(metadata["attributes"]["shard_checksums"])

    @property
    def is_loaded(self) -> bool:
        """Whether `load` would return a copy that is already in memory."""
        return self.record["checksum"] in _loaded

    def load(self) -> Array:
        """Return a shared, read-only copy in memory, with every shard's checksum checked."""
        array = _loaded.get(self.record["checksum"])
        if array is None:
            array = self.read()
            array.flags.writeable = False
            _loaded[self.record["checksum"]] = array
        return array

    def read(self) -> Array:
        """Return a copy in memory that the caller owns, with every shard's checksum checked."""
        block = np.empty(self.nbytes + PAGE_BYTES, np.uint8)
        block = block[-block.ctypes.data % PAGE_BYTES :][: self.nbytes]

        def read_shard(shard: int) -> None:
            payload = block[self._span(self.layout.rows(shard))]
            with self._open(shard) as file:
                file.readinto(payload.data)
            digest = files.new_hash()
            digest.update(payload)
            digest.update(self._trailer(shard))
            self._check(shard, digest.hexdigest())

        with ThreadPoolExecutor(_READ_THREADS) as pool:
            list(pool.map(read_shard, range(len(self.checksums))))
        return block.view(self.dtype).reshape(self.shape)

    def check_sizes(self) -> None:
        """Raise if a shard is missing, or has the wrong size or index. No row is read."""
        for shard in range(len(self.checksums)):
            self._open(shard).close()

    def verify_shard(self, shard: int) -> None:
        """Raise if any byte of a shard differs from what was written."""
        self._open(shard).close()
        self._check(shard, files.file_checksum(self._file(shard)))

    def _check(self, shard: int, checksum: str) -> None:
        files.check_unaltered(self._file(shard), checksum, self.checksums[shard])

    def _trailer(self, shard: int) -> bytes:
        return self.layout.trailer(shard)

    def _file(self, shard: int) -> Path:
        return self.layout.file(self.folder, shard)

    def _span(self, rows: range) -> slice:
        return slice(rows.start * self.layout.row_bytes, rows.stop * self.layout.row_bytes)

    def _open(self, shard: int) -> BufferedReader:
        """Open a shard once its size and index show that its rows are a plain block."""
        payload = len(self.layout.rows(shard)) * self.layout.row_bytes
        trailer = self.layout.trailer(shard)
        file = files.open_stored(self._file(shard), payload + len(trailer))
        file.seek(payload)
        if file.read() != trailer:
            file.close()
            raise files.damaged(self._file(shard), "was altered: its index is not the expected one")
        file.seek(0)
        return file
