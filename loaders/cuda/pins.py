"""Pin host arrays in place. The driver refuses to pin one twice, so users are counted."""

import os
import threading
import weakref
from collections import Counter
from collections.abc import Callable
from functools import partial

from igb.loaders.cuda.card import Card
from igb.loaders.pool import BufferPool, aligned
from igb.store.schema import Array

_users: Counter[int] = Counter()
_counting = threading.RLock()  # Garbage collection may unpin on a thread that holds it.


def pin(card: Card, array: Array) -> Callable[[], None]:
    """Pin an array that starts on a page boundary. Returns what undoes that, and keeps it alive."""
    with _counting:
        if not _users[array.ctypes.data]:
            card.register(array.ctypes.data, array.nbytes)
        _users[array.ctypes.data] += 1
    return partial(_unpin, card, array, os.getpid())


def _unpin(card: Card, array: Array, owner: int) -> None:
    if os.getpid() != owner:  # A forked child must not call CUDA.
        return
    with _counting:
        _users[array.ctypes.data] -= 1
        if not _users[array.ctypes.data]:
            del _users[array.ctypes.data]
            card.unregister(array.ctypes.data)


class PinnedPool(BufferPool):
    """Buffers that a GPU copies from by itself. One is unpinned when the pool lets go of it.

    torch's pinned allocator rounds up to a power of two and keeps all, which no budget survives.
    """

    def __init__(self, card: Card, spare: int = 4) -> None:
        super().__init__(spare)
        self._card = card

    def _allocate(self, size: int) -> Array:
        memory = aligned(size + size // 10)  # Little room to grow: every pinned page is resident.
        buffer = memory.view()
        weakref.finalize(buffer, pin(self._card, memory)).atexit = False
        return buffer
