"""Tables in scratch files, rows sent to their node's bucket, and the choice of one for a node."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from igb.pipelines.build.job import Job
from igb.pipelines.build.keys import text_keys
from igb.store.files import atomic_file
from igb.store.schema import Array


@contextmanager
def table_file(path: Path, schema: pa.Schema) -> Iterator[pa.RecordBatchFileWriter]:
    """Yield a writer of an Arrow file."""
    with atomic_file(path, durable=False) as file, pa.ipc.new_file(file, schema) as writer:
        yield writer


def read_batches(path: Path) -> Iterator[pa.Table]:
    """Yield an Arrow file's rows as they were written."""
    with pa.OSFile(str(path)) as file:
        reader = pa.ipc.open_file(file)
        for number in range(reader.num_record_batches):
            yield pa.Table.from_batches([reader.get_batch(number)])


def finished_files(folder: Path) -> list[Path]:
    """Return a folder's files, without those that a killed task was writing."""
    return sorted(folder.glob("[!.]*"))


def numbers(table: pa.Table, column: str) -> Array:
    """Return a column of numbers for reading."""
    return np.asarray(table[column].to_numpy())


def kept(table: pa.Table, mask: Array) -> pa.Table:
    """Return the rows that a mask selects, without a copy if it selects all."""
    return table if mask.all() else table.filter(mask)


def gathered(tables: Iterable[pa.Table], size: int) -> Iterator[pa.Table]:
    """Join consecutive tables into ones of about `size` bytes."""
    held, total = [], 0
    for table in tables:
        held.append(table)
        total += table.nbytes
        if total >= size:
            yield pa.concat_tables(held).combine_chunks()
            held, total = [], 0
    if total:
        yield pa.concat_tables(held).combine_chunks()


@dataclass(frozen=True)
class Buckets:
    """Rows with a `node`, in files that hold a batch for each range of nodes."""

    job: Job
    name: str
    num_nodes: int

    def write(self, task: int, tables: Iterable[pa.Table]) -> None:
        """Add a task's rows."""
        size, count = self.job.sizes.bucket_nodes, len(self.job.buckets(self.num_nodes))
        for number, table in enumerate(gathered(tables, self.job.sizes.held_bytes)):
            if not len(table):
                continue
            # NumPy sorts narrow integers by counting.
            buckets = (numbers(table, "node") // size).astype(np.min_scalar_type(count))
            (rows,) = table.take(np.argsort(buckets, kind="stable")).to_batches()
            lengths = np.bincount(buckets, minlength=count)
            path = self.job.folder / self.name / f"{task}-{number}"
            with table_file(path, table.schema) as writer:
                for stop, length in zip(lengths.cumsum().tolist(), lengths.tolist(), strict=True):
                    writer.write_batch(rows.slice(stop - length, length))

    def read(self, nodes: range, **columns: pa.DataType) -> pa.Table:
        """Return a bucket's rows, with `node` counted from its first. `columns` are the others."""
        schema = pa.schema({"node": pa.uint32(), "order": pa.int8(), **columns})
        batches = []
        for path in finished_files(self.job.folder / self.name):
            with pa.OSFile(str(path)) as file:
                batch = pa.ipc.open_file(file).get_batch(nodes.start // self.job.sizes.bucket_nodes)
            batches.append(batch.select(schema.names))
        table = pa.Table.from_batches(batches, schema).combine_chunks()
        return table.set_column(0, "node", [numbers(table, "node").astype(np.int64) - nodes.start])


def winners(nodes: Array, rows: Array, *keys: Array) -> Array:
    """Of some rows, return those that have their node's lowest first key, then second, and on."""
    for key in keys:
        held, values = nodes[rows], key[rows]
        lowest = np.full(held.max(initial=0) + 1, values.max(initial=0), values.dtype)
        np.minimum.at(lowest, held, values)
        rows = rows[values == lowest[held]]
    return rows


def choose(table: pa.Table, column: str, size: int, among: Array | None = None) -> Array:
    """Return for each node its row with a value and the lowest `order`, or -1 if it has none.

    Ties are settled by the value alone, so the choice does not depend on the order of the files.
    """
    nodes, is_text = numbers(table, "node"), table[column].type == pa.large_string()
    present = np.asarray(table[column].is_valid()) if is_text else numbers(table, column) >= 0
    rows = np.flatnonzero(present if among is None else present & among)
    rows, chosen = winners(nodes, rows, numbers(table, "order")), np.full(size, -1)
    chosen[nodes[rows]] = rows
    if np.count_nonzero(chosen >= 0) < len(rows):
        rows = rows[np.bincount(nodes[rows])[nodes[rows]] > 1]
        tied = table[column].take(rows)
        keys = text_keys(tied) if is_text else tied.to_numpy()
        rows = rows[winners(nodes[rows], np.arange(len(rows)), keys)]
        chosen[nodes[rows]] = rows
    return chosen


def taken(table: pa.Table, column: str, rows: Array) -> pa.ChunkedArray:
    """Return the values of chosen rows, and null for -1."""
    return table[column].take(pa.array(rows, mask=rows < 0))
