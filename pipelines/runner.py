"""Run a stage's independent tasks on Dask."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Protocol, TypeVar

import dask.system
import dask.threaded

from igb import progress

T = TypeVar("T")
R = TypeVar("R")


class Runner(Protocol):
    """Tasks must be safe to repeat, and pass bulk data through files, not through results."""

    def map(self, description: str, task: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Return `task(item)` for each item, in order, showing progress."""
        ...


class ThreadRunner:
    """Dask's threaded scheduler, for tasks whose work releases the GIL. It starts at once."""

    def __init__(self, threads: int | None = None) -> None:
        self.threads = threads

    def map(self, description: str, task: Callable[[T], R], items: Iterable[T]) -> list[R]:
        def run(item: T) -> R:
            result = task(item)
            advance(1)
            return result

        graph = {f"task-{n}": (partial(run, item),) for n, item in enumerate(items)}
        if not graph:
            return []
        # Our own pool: after a failure, no task may still write while the stage is removed.
        with (
            progress.step(description, len(graph)) as advance,
            ThreadPoolExecutor(self.threads or dask.system.CPU_COUNT) as pool,
        ):
            return list(dask.threaded.get(graph, list(graph), pool=pool))
