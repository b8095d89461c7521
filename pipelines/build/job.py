"""What every task of a build knows, and the ledger in which it accounts for its rows."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from igb.pipelines.runner import Runner
from igb.store.files import atomic_file
from igb.store.schema import Array

R = TypeVar("R")


@dataclass(frozen=True)
class Sizes:
    """How work is cut into tasks. The dataset's arrays do not depend on it."""

    chunk_bytes: int = 64 << 20
    # A task holds the text of this many papers, and a table's part has this many rows.
    bucket_nodes: int = 1 << 16
    # A task writes out the rows that it has gathered when they take this much.
    held_bytes: int = 32 << 20

    @classmethod
    def for_input(cls, num_bytes: int) -> "Sizes":
        """Every bucket reads a little of every task's file, so big jobs need fewer of both."""
        return cls() if num_bytes < 64 << 30 else cls(512 << 20, 1 << 17, 128 << 20)


@dataclass(frozen=True)
class Job:
    """`folder` is the scratch space, which all workers share. `sources` go by priority."""

    folder: Path
    sources: tuple[str, ...]
    sizes: Sizes

    def buckets(self, num_nodes: int) -> list[range]:
        """Cut node ids into the ranges that tasks hold."""
        nodes, size = range(num_nodes), self.sizes.bucket_nodes
        return [nodes[start : start + size] for start in nodes[::size]]

    @contextmanager
    def tally(self, task: str) -> Iterator[Counter[str]]:
        """Yield a task's counts, by `section/outcome`. A repeated task replaces its own."""
        counts: Counter[str] = Counter()
        yield counts
        with atomic_file(self.folder / "ledger" / task, durable=False) as file:
            file.write(json.dumps(counts).encode())

    def counts(self, pattern: str = "[!.]*") -> Counter[str]:
        """Return the sum of the tallies whose names match."""
        total: Counter[str] = Counter()
        for path in (self.folder / "ledger").glob(pattern):
            total.update(json.loads(path.read_bytes()))
        return total


def how_many(mask: Array) -> int:
    """Return the number of rows that a mask selects."""
    return int(np.count_nonzero(mask))


def run_all(runner: Runner, description: str, *tasks: Callable[[], R]) -> list[R]:
    """Run unlike tasks on the workers."""
    return runner.map(description, _call, tasks)


def _call(task: Callable[[], R]) -> R:
    return task()
