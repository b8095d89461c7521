"""Sort more 64-bit keys than memory holds, through sorted runs and range buckets on disk."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from pathlib import Path

import numpy as np

from igb.pipelines.runner import Runner
from igb.store.files import atomic_file
from igb.store.schema import Array

BUCKET_KEYS = 1 << 23
_SAMPLES_PER_BUCKET = 128


def distinct(keys: Array) -> Array:
    """Sort `keys` in place, and return each once. Far faster than `np.unique`."""
    keys.sort()
    is_new = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=is_new[1:])
    return keys if is_new.all() else keys[is_new]


@dataclass(frozen=True)
class Run:
    """A file of ascending, distinct uint64 keys."""

    file: Path
    size: int

    @classmethod
    def write(cls, file: Path, keys: Array) -> "Run":
        """Sort `keys` in place, and save the distinct ones."""
        keys = distinct(keys)
        with atomic_file(file, durable=False) as output:
            output.write(keys.data)
        return cls(file, len(keys))

    def keys(self) -> Array:
        """Return a read-only map of the keys."""
        if not self.size:
            return np.empty(0, np.uint64)
        return np.asarray(np.memmap(self.file, np.uint64, "r", shape=(self.size,)))


@dataclass(frozen=True)
class SortedKeys:
    """Runs that together form one ascending sequence of distinct keys."""

    runs: Sequence[Run]

    def __len__(self) -> int:
        return sum(run.size for run in self.runs)

    def blocks(self, positions: range) -> Iterator[Array]:
        """Yield the keys at consecutive positions, a run at a time."""
        for start, run in zip(self._starts(), self.runs, strict=False):
            if start < positions.stop and positions.start < start + run.size:
                yield run.keys()[max(positions.start - start, 0) : positions.stop - start]

    def count_below(self, key: int) -> int:
        """Return the number of keys smaller than `key`."""
        for start, run in zip(self._starts(), self.runs, strict=False):
            if (below := int(np.searchsorted(run.keys(), np.uint64(key)))) < run.size:
                return start + below
        return len(self)

    def _starts(self) -> Iterator[int]:
        return accumulate((run.size for run in self.runs), initial=0)


def merge(runs: Sequence[Run], folder: Path, runner: Runner, description: str) -> SortedKeys:
    """Return the distinct keys of all runs. A task holds about BUCKET_KEYS, however skewed."""
    runs = [run for run in runs if run.size]
    if len(runs) <= 1:
        return SortedKeys(runs)
    stride = max(BUCKET_KEYS // _SAMPLES_PER_BUCKET // len(runs), min(BUCKET_KEYS // 8, 1024), 1)
    sample = np.sort(np.concatenate([np.array(run.keys()[::stride]) for run in runs]))
    step = BUCKET_KEYS // stride
    bounds = [0, *map(int, sample[step::step]), 2**64 - 1]
    task = partial(_merge_bucket, runs, bounds, folder)
    return SortedKeys(runner.map(description, task, range(len(bounds) - 1)))


def _merge_bucket(runs: Sequence[Run], bounds: Sequence[int], folder: Path, bucket: int) -> Run:
    limits = np.array(bounds[bucket : bucket + 2], np.uint64)
    # Each piece is copied, because every live map holds a file descriptor.
    pieces = [np.array(keys[slice(*keys.searchsorted(limits))]) for keys in map(Run.keys, runs)]
    return Run.write(folder / f"bucket-{bucket}", np.concatenate(pieces))
