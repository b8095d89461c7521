"""Put lines of text together from whole columns, with no loop over rows."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from igb.store.schema import Array


def text(column: Any) -> Any:
    """Return a column as Arrow strings. One string stands for itself in every row."""
    if isinstance(column, str):
        return pa.scalar(column)
    return (pa.array(column) if isinstance(column, np.ndarray) else column).cast(pa.string())


def join(*columns: Any, separator: str = "") -> pa.Array:
    """Return the columns' values run together, row by row."""
    return pc.binary_join_element_wise(*map(text, columns), separator)


def either(condition: Array, chosen: Any, other: Any = "") -> pa.Array:
    """Return `chosen` in the rows where `condition` holds, else `other`."""
    return pc.if_else(pa.array(condition), text(chosen), text(other))


def join_runs(values: pa.Array, lengths: Array, separator: str) -> pa.Array:
    """Return one string for each run of consecutive values."""
    offsets = np.append(0, lengths.cumsum()).astype(np.int32)
    return pc.binary_join(pa.ListArray.from_arrays(offsets, values), separator)


def tsv(*columns: Any) -> pa.Array:
    """Return lines as MAG writes them: tabs between the columns, no quoting, CRLF."""
    return join(*columns[:-1], join(columns[-1], "\r\n"), separator="\t")


def as_bytes(lines: pa.Array) -> memoryview:
    """Return the lines' bytes, end to end, without a copy."""
    _, offsets, data = lines.buffers()
    start, stop = np.frombuffer(offsets, np.int32)[[lines.offset, lines.offset + len(lines)]]
    return memoryview(data or b"")[start:stop]
