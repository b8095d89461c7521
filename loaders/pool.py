"""Reuse large buffers: faulting in fresh pages costs several times more than filling them."""

import math
import threading
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from igb.store.schema import Array

ALIGNMENT = 4096
_SMALL = 64 << 10


class _Return(weakref.ref[Array]):
    """Watches a lease, and carries its buffer back to the pool."""

    buffer: Array


class _Lender(np.ndarray[Any, Any]):
    """Lies under a lease, and so keeps its `_Return` alive until just after the lease has died."""

    watcher: _Return


class BufferPool:
    """Lends uninitialised arrays. A buffer returns when the last array or tensor on it has died."""

    def __init__(self, spare: int = 4) -> None:
        # Buffers return from any thread, even during garbage collection, so without a lock.
        self._free: deque[_Return] = deque(maxlen=spare)
        self._taking = threading.Lock()

    def take(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        """Return an array that nothing else views. A large one starts on a page boundary."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size < _SMALL:
            return np.empty(shape, dtype)
        buffer = self._reuse(size)
        if buffer is None:
            buffer = self._allocate(size)
        # Through a memoryview, the lease and not the buffer is the base of every later view.
        lender = buffer.view(_Lender)
        lease = np.frombuffer(lender.data, np.uint8, size)
        # The callback is no Python code: a Ctrl-C that landed in such code would be swallowed.
        lender.watcher = _Return(lease, self._free.append)
        lender.watcher.buffer = buffer
        return lease.view(dtype).reshape(shape)

    def clear(self) -> None:
        """Give the spare buffers back to the system."""
        with self._taking:
            self._free.clear()

    def _allocate(self, size: int) -> Array:
        return aligned(size + size // 4)  # Batches vary, and untouched pages cost nothing.

    def _reuse(self, size: int) -> Array | None:
        """Return a spare buffer that fits. Failing that, drop one that batches have outgrown."""
        with self._taking:
            spare = [self._free.popleft() for _ in range(len(self._free))]
            spare.sort(key=lambda returned: len(returned.buffer))
            found = next((n for n, returned in enumerate(spare) if len(returned.buffer) >= size), 0)
            buffer = spare.pop(found).buffer if spare else None
            self._free.extend(spare)
        return buffer if buffer is not None and len(buffer) >= size else None


NewPool: TypeAlias = Callable[..., BufferPool]


def aligned(size: int) -> Array:
    """Return uninitialised bytes that start on a page boundary."""
    block = np.empty(size + ALIGNMENT, np.uint8)
    return block[-block.ctypes.data % ALIGNMENT :][:size]
