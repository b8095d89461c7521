"""The threads of one epoch. They all end with it."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import islice
from typing import Self, TypeVar

T = TypeVar("T")
R = TypeVar("R")

# More threads than this gain nothing: copying rows is bound by the memory's speed.
_MOST_THREADS = 8
_MOST_HELPERS = 256  # Started only as they are needed; blocking reads need dozens.
_VIEW_STEP = 8
_NAME = "igb-loader"


def default_threads() -> int:
    """Return how many threads a loader uses unless told."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_THREADS)


def close_from_outside(close: Callable[[], object]) -> None:
    """End an epoch. The garbage collector may ask on its own thread, which cannot join itself."""
    if threading.current_thread().name.startswith(_NAME):
        threading.Thread(target=close).start()
    else:
        close()


class Crew:
    """Threads that work ahead of the consumer. Leaving the context waits for running tasks."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._pools: list[ThreadPoolExecutor] = []
        self._helpers = self._pool(_MOST_HELPERS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for pool in self._pools:
            if pool is not self._helpers:  # Running tasks may still need the helpers.
                pool.shutdown(wait=False, cancel_futures=True)
        for pool in reversed(self._pools):
            pool.shutdown()

    def ahead(
        self, task: Callable[[T], R], items: Iterable[T], threads: int, depth: Callable[[], int]
    ) -> Iterator[R]:
        """Yield `task(item)` in order, with `depth()` more under way while each one is in use."""
        pool, waiting = self._pool(threads), iter(items)
        running: deque[Future[R]] = deque()
        while True:
            for item in islice(waiting, max(depth() + 1 - len(running), 0)):
                running.append(pool.submit(task, item))
            if not running:
                return
            yield running.popleft().result()

    def together(self, tasks: Sequence[Callable[[], object]]) -> None:
        """Run tasks at once, the first on this thread. None is still running when this ends."""
        others = [self._helpers.submit(task) for task in tasks[1:]]
        try:
            tasks[0]()
        finally:
            wait(others)
        for other in others:
            other.result()

    def _pool(self, threads: int) -> ThreadPoolExecutor:
        self._pools.append(ThreadPoolExecutor(threads, thread_name_prefix=_NAME))
        return self._pools[-1]


def in_view(items: Iterable[T], depth: Callable[[], int]) -> Iterator[tuple[T, list[T]]]:
    """Yield each item with those that have just come into view, up to `depth()` beyond it.

    The view opens a few items at a step, so that the first does not wait for hundreds.
    """
    waiting = iter(items)
    seen: deque[T] = deque()
    while True:
        new = list(islice(waiting, max(min(depth() + 1 - len(seen), _VIEW_STEP), 0)))
        seen.extend(new)
        if not seen:
            return
        yield seen.popleft(), new
