"""Map many files end to end, so that a sharded array is one NumPy array."""

import ctypes
import mmap
import os
import sys

import numpy as np

from igb.store.schema import Array

_MAP_FIXED = 0x10  # The same on Linux and macOS; Python's mmap takes no address.
# Linux would otherwise refuse a private, writable map that is larger than memory.
_COPY_ON_WRITE = mmap.MAP_PRIVATE | (0x4000 if sys.platform == "linux" else 0)  # MAP_NORESERVE

_map_at = ctypes.CDLL(None, use_errno=True).mmap
_map_at.restype = ctypes.c_void_p
_map_at.argtypes = (ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64)


class Region:
    """Reserved addresses, unmapped when the last view of `bytes` dies. It keeps no file open.

    A write to a `writable` one changes a private copy of the page, and never the file.
    """

    def __init__(self, size: int, writable: bool = False) -> None:
        self._access = mmap.PROT_READ | mmap.PROT_WRITE * writable
        self._flags = (_COPY_ON_WRITE if writable else mmap.MAP_SHARED) | _MAP_FIXED
        self._reserved = mmap.mmap(-1, max(size, 1), flags=_COPY_ON_WRITE, prot=self._access)
        self.bytes: Array = np.frombuffer(self._reserved, np.uint8, size)

    def place(self, descriptor: int, offset: int, size: int) -> None:
        """Show the first `size` bytes of an open file at `offset`, a multiple of the page size."""
        address = self.bytes.ctypes.data + offset
        if _map_at(address, size, self._access, self._flags, descriptor, 0) != address:
            code = ctypes.get_errno()
            raise OSError(code, os.strerror(code))

    def expect_random_reads(self) -> None:
        """Turn read-ahead off: it would fetch many unwanted rows around each wanted one."""
        self._reserved.madvise(mmap.MADV_RANDOM)
