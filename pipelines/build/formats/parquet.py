"""Parquet, read by the same column names as JSON Lines."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from igb.errors import InputError
from igb.pipelines.build.files import Chunk
from igb.pipelines.build.formats.block import Block
from igb.pipelines.build.formats.cells import Cells
from igb.store.schema import Array

_BLOCK_ROWS = 4096


@dataclass(frozen=True)
class Parquet:
    """The columns to read. One that the file lacks reads as empty."""

    columns: tuple[str, ...]

    def blocks(self, chunk: Chunk) -> Iterator["_Block"]:
        wanted = {_steps(column)[0] for column in self.columns}
        with chunk.file.open() as stream:
            try:
                file = pq.ParquetFile(stream, pre_buffer=False, buffer_size=1 << 20)
                names = [name for name in file.schema_arrow.names if name in wanted]
                for rows in file.iter_batches(_BLOCK_ROWS, columns=names, use_threads=False):
                    yield _Block(rows)
            except pa.ArrowInvalid as error:
                raise InputError(
                    f"{chunk.file.name} is truncated or is not Parquet ({error}). Fetch it again."
                ) from None


class _Block(Block):
    def __init__(self, rows: pa.RecordBatch) -> None:
        super().__init__(np.arange(len(rows)), len(rows))
        self.rows = rows

    def __getitem__(self, name: str) -> Cells:
        return Cells.of(self._column(name))

    def parents(self, name: str) -> Array:
        lists = self._column(name.removesuffix("[]"))
        if not _is_list(lists):
            return np.empty(0, np.int64)
        return np.arange(len(lists)).repeat(pc.list_value_length(lists).fill_null(0).to_numpy())

    def row_text(self, row: int) -> str:
        return str(self.rows.slice(row, 1).to_pylist()[0])

    def select(self, keep: Array) -> "_Block":
        return _Block(self.rows.filter(keep))

    def _column(self, name: str) -> pa.Array:
        values = self.rows.to_struct_array()
        for step in _steps(name):
            if step == "[]":
                values = pc.list_flatten(values) if _is_list(values) else pa.nulls(0)
            elif pa.types.is_map(values.type):
                values = pc.map_lookup(values, pa.scalar(step, values.type.key_type), "first")
            elif pa.types.is_struct(values.type) and values.type.get_field_index(step) >= 0:
                values = pc.struct_field(values, step)
            else:
                values = pa.nulls(len(values))
        return values


def _steps(name: str) -> list[str]:
    return re.findall(r"\[\]|[^.\[]+", name)


def _is_list(values: pa.Array) -> bool:
    return bool(pa.types.is_list(values.type) or pa.types.is_large_list(values.type))
