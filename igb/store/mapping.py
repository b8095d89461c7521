"""Map many files end to end, so that a sharded array is one NumPy array."""

import ctypes
import mmap
import os

import numpy as np

from igb.store.schema import Array

MAP_FIXED = 0x10  # The same on Linux and macOS; Python's mmap takes no address.

map_at = ctypes.CDLL(None, use_errno=True).mmap
map_at.restype = ctypes.c_void_p
map_at.argtypes = (ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64)


class Region:
    """Reserved addresses, unmapped when the last view of `bytes` dies. It keeps no file open."""

    def __init__(self, size: int) -> None:
        self._reserved = mmap.mmap(-1, max(size, 1), flags=mmap.MAP_PRIVATE, prot=mmap.PROT_READ)
        self.bytes: Array = np.frombuffer(self._reserved, np.uint8, size)

    def place(self, descriptor: int, offset: int, size: int) -> None:
        """Show the first `size` bytes of an open file at `offset`, a multiple of the page size."""
        address = self.bytes.ctypes.data + offset
        flags = mmap.MAP_SHARED | MAP_FIXED
        if map_at(address, size, mmap.PROT_READ, flags, descriptor, 0) != address:
            code = ctypes.get_errno()
            raise OSError(code, os.strerror(code))

    def expect_random_reads(self) -> None:
        """Turn read-ahead off: it would fetch many unwanted rows around each wanted one."""
        self._reserved.madvise(mmap.MADV_RANDOM)
