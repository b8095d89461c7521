"""Sort more 64-bit keys than memory holds, through sorted runs and range buckets on disk."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np

from igb.pipelines.runner import Runner
from igb.store.files import atomic_file
from igb.store.schema import Array

BUCKET_KEYS = 1 << 22
_MIN_BUCKETS = 8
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
    total = sum(run.size for run in runs)
    # Small jobs are cut too, so that several workers share them.
    size = min(BUCKET_KEYS, max(total // _MIN_BUCKETS + 1, BUCKET_KEYS // _MIN_BUCKETS))
    if total <= size:
        cuts = np.array([[0] * len(runs), [run.size for run in runs]])
    else:
        (cuts,) = runner.map(f"{description} (planning)", partial(_cuts, runs), [size])
    task = partial(_merge_bucket, [str(run.file) for run in runs], folder)
    return SortedKeys(runner.map(description, task, enumerate(pairwise(cuts))))


def _cuts(runs: Sequence[Run], size: int) -> Array:
    """Return where each run passes from one bucket to the next, a column for each run."""
    stride = max(size // _SAMPLES_PER_BUCKET // len(runs), min(size // 8, 1024), 1)
    # Each sample is copied, because every live map holds a file descriptor.
    sample = np.sort(np.concatenate([np.array(run.keys()[::stride]) for run in runs]))
    count = -(-sum(run.size for run in runs) // size)
    bounds = sample[np.arange(1, count) * len(sample) // count]
    cuts = [[0, *run.keys().searchsorted(bounds).tolist(), run.size] for run in runs]
    return np.array(cuts).T.copy()


def _merge_bucket(files: Sequence[str], folder: Path, job: tuple[int, tuple[Array, Array]]) -> Run:
    bucket, (starts, stops) = job
    keys, at = np.empty((stops - starts).sum(), np.uint64), 0
    for name, start, stop in zip(files, starts.tolist(), stops.tolist(), strict=True):
        if start < stop:
            piece, at = keys[at : at + stop - start], at + stop - start
            with open(name, "rb") as file:  # noqa: PTH123
                file.seek(start * keys.itemsize)
                if file.readinto(piece.data) != piece.nbytes:
                    raise OSError(f"The scratch file {name} is short.")
    return Run.write(folder / f"bucket-{bucket}", keys)
