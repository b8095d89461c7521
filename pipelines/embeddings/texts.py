"""Embed a table's text into shards, saving the work in pieces small enough to lose."""

import json
import shutil
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from igb.pipelines.runner import Runner
from igb.store.array_writer import ArrayWriter
from igb.store.files import atomic_file, write_json
from igb.store.table import StoredTable

if TYPE_CHECKING:
    from igb.pipelines.embeddings.encoder import Encoder

TEXT_COLUMNS = {"paper": ("title", "abstract"), "fos": ("name",)}
# About two minutes for RoBERTa-large on one core.
PIECE_ROWS = 64
_NOUNS = {"paper": "papers", "fos": "field names"}


@dataclass(frozen=True)
class TextJob:
    """The rows of one node type that has text."""

    kind: str
    table: StoredTable
    writer: ArrayWriter
    scratch: Path

    def run(self, encoder: "Encoder", runner: Runner) -> dict[str, int]:
        """Write the missing shards, and return how many nodes had each kind of text."""
        layout = self.writer.layout
        for shard in self.writer.missing_shards():
            rows, folder = layout.rows(shard), self.scratch / str(shard)
            # Tasks map this file, so that none has to decode a whole Parquet part for its piece.
            texts, counts = self._read(rows, encoder.separator)
            with atomic_file(folder / "texts") as file, pa.ipc.new_file(file, texts.schema) as out:
                out.write_table(texts)
            del texts
            write_json(folder.with_suffix(".json"), counts)
            starts = range(0, len(rows), PIECE_ROWS)
            missing = [start for start in starts if not _piece(folder, start).exists()]
            part = f" (shard {shard + 1} of {layout.num_shards})" if layout.num_shards > 1 else ""
            description = f"Embedding {len(rows):,} {_NOUNS[self.kind]}{part}"
            runner.map(description, partial(_embed_piece, encoder, folder), missing)
            self.writer.write_shard(shard, (np.load(_piece(folder, start)) for start in starts))
            shutil.rmtree(folder)
        total: Counter[str] = Counter()
        for shard in range(layout.num_shards):
            total.update(json.loads((self.scratch / f"{shard}.json").read_bytes()))
        return dict(total)

    def _read(self, rows: range, separator: str) -> tuple[pa.Table, dict[str, int]]:
        wanted = TEXT_COLUMNS[self.kind]
        table = self.table.read([name for name in wanted if name in self.table.columns], rows)
        first, second = [*(_cleaned(table, name) for name in wanted), _cleaned(table, None)][:2]
        has_first, has_second = (pc.not_equal(text, "").to_numpy() for text in (first, second))
        glue = pc.if_else(has_first & has_second, separator, "").cast(pa.large_string())
        counts = {"nodes": len(rows), "no_text": int((~has_first & ~has_second).sum())}
        if self.kind == "paper":
            counts["title_only"] = int((has_first & ~has_second).sum())
        return pa.table({"text": pc.binary_join_element_wise(first, second, glue)}), counts


def _cleaned(table: pa.Table, name: str | None) -> pa.ChunkedArray:
    column = table[name] if name in table.column_names else pa.chunked_array([pa.nulls(len(table))])
    return pc.utf8_trim_whitespace(column.cast(pa.large_string()).fill_null(""))


def _piece(folder: Path, start: int) -> Path:
    return folder / f"{start}.npy"


def _embed_piece(encoder: "Encoder", folder: Path, start: int) -> None:
    with pa.memory_map(str(folder / "texts")) as file:
        texts = pa.ipc.open_file(file).read_all()["text"].slice(start, PIECE_ROWS).to_pylist()
    rows = np.zeros((len(texts), encoder.width), np.float32)
    if present := [row for row, text in enumerate(texts) if text]:
        rows[present] = encoder.encode([texts[row] for row in present])
    with atomic_file(_piece(folder, start)) as output:
        np.save(output, rows)
