"""Copy rows by id at the memory's speed."""

import numpy as np

from igb.loaders.compiling import kernel
from igb.loaders.intrinsics import LINE, copy_bytes, finish_streaming, prefetch, stream_line
from igb.store.schema import Array

# Output that outgrows the processor's cache is written past it, which saves reading it in first.
_STREAM_BYTES = 2 << 20
_AHEAD_BYTES = 4096


def gather(table: Array, ids: Array, out: Array) -> None:
    """Set out[i] = table[ids[i]] for contiguous arrays. The caller has checked the ids."""
    row_bytes = table.itemsize * table.shape[1]
    streams = out.nbytes >= _STREAM_BYTES and not (out.ctypes.data | row_bytes) % LINE
    _gather(table.ctypes.data, ids, out.ctypes.data, row_bytes, streams)


@kernel
def _gather(table: int, ids: Array, out: int, row_bytes: int, streams: bool) -> None:
    ahead = min(-(-_AHEAD_BYTES // row_bytes), 16)
    for index in range(len(ids)):
        source, target = table + ids[index] * row_bytes, out + index * row_bytes
        upcoming = table + ids[np.uint64(min(index + ahead, len(ids) - 1))] * row_bytes
        if streams:
            for offset in range(0, row_bytes, LINE):
                prefetch(upcoming + offset)
                stream_line(target + offset, source + offset)
        else:
            prefetch(upcoming)
            copy_bytes(target, source, row_bytes)
    finish_streaming()
