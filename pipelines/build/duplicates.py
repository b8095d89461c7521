"""Of the records that have one id and one date, choose one, so that their values do not mix."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from igb.pipelines.build.buckets import kept, numbers, winners
from igb.pipelines.build.job import Job
from igb.pipelines.build.keys import mix, text_keys
from igb.pipelines.build.reading import Piece, rows_of
from igb.pipelines.build.source import KINDS
from igb.store.schema import Array


def fullest(
    job: Job, pieces: Sequence[Piece], lengths: Sequence[int], works: Array, live: Array
) -> Array:
    """Of the `live` records, return each work's with the most values, ties by those values."""
    is_tied = np.zeros(len(works), bool)
    is_tied[live] = (np.bincount(works[live]) > 1)[works[live]]
    weights, bounds = np.zeros(len(works), np.int64), np.cumsum(lengths)
    for piece, tied, own in zip(
        pieces, np.split(is_tied, bounds), np.split(weights, bounds), strict=False
    ):
        if tied.any():
            _weigh(job, piece, tied, own)
    return winners(works, live, -weights)


def _weigh(job: Job, piece: Piece, is_tied: Array, weights: Array) -> None:
    start = 0
    for kind in piece.reader.kinds:
        for table in rows_of(job, piece, kind) if KINDS[kind].names[0] == "paper" else ():
            records = numbers(table, "paper")
            rows = kept(table.drop_columns("paper"), is_tied[records])
            np.add.at(weights, records[is_tied[records]], _row_weights(rows))
    for table in rows_of(job, piece, "papers"):
        tied = is_tied[start : start + len(table)]
        weights[start + np.flatnonzero(tied)] += _row_weights(kept(table, tied))
        start += len(table)


def _row_weights(table: pa.Table) -> Array:
    """Return each row's number of values in the high bits, and a hash of them in the low ones."""
    count, key = np.zeros(len(table), np.int64), np.zeros(len(table), np.int64)
    for name in table.column_names if len(table) else ():
        is_text = table[name].type == pa.large_string()
        values = text_keys(table[name]) if is_text else numbers(table, name).view(np.int64)
        count, key = count + (values >= 0), mix(key, values)
    return count << 40 | key >> 33
