"""Write each table anew, with its gaps filled from the rows in the buckets."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from igb.pipelines.attach.routing import PAPER_KINDS, Join
from igb.pipelines.build.buckets import choose, kept, numbers, taken, winners
from igb.pipelines.build.papers import commonest_language
from igb.pipelines.build.source import KINDS, id_columns
from igb.pipelines.runner import Runner
from igb.store import Draft
from igb.store.array import StoredArray
from igb.store.schema import UNKNOWN_YEAR
from igb.store.table import StoredTable, TableWriter

# Gives, for a range of nodes, the sources' columns and how many of the nodes they know.
_Reader: TypeAlias = Callable[[range], tuple[dict[str, pa.ChunkedArray], int]]


def write_table(
    join: Join, node_type: str, draft: Draft, overwrite: bool, runner: Runner
) -> tuple[TableWriter, Counter[str]]:
    """Return the filled writer, and how many nodes were `matched` and have each column."""
    years, is_paper = draft.manifest["years"], node_type == "paper"
    buckets = join.buckets("papers" if is_paper else f"{node_type}_names")
    parts = buckets.job.buckets(buckets.num_nodes)
    writer = draft.table(node_type, len(parts))
    read = partial(_papers, join) if is_paper else partial(_names, join, node_type)
    old_years = draft.stored(years) if years and is_paper else None
    task = partial(_write_part, join.tables[node_type], old_years, read, overwrite, writer)
    counts: Counter[str] = Counter()
    for part in runner.map(f"Writing the {node_type} table", task, enumerate(parts)):
        counts.update(part)
    return writer, counts


def write_years(draft: Draft, papers: StoredTable) -> None:
    """Store the table's years as the dataset's."""
    writer = draft.year_array()
    columns = (papers.read(["year"], rows)["year"] for rows in papers.part_rows)
    writer.write(column.fill_null(UNKNOWN_YEAR).to_numpy() for column in columns)
    draft.set_years(writer)


def _write_part(
    old: StoredTable,
    old_years: StoredArray | None,
    read: _Reader,
    overwrite: bool,
    writer: TableWriter,
    part: tuple[int, range],
) -> Mapping[str, int]:
    number, nodes = part
    table, (found, matched) = old.read(rows=nodes), read(nodes)
    columns = dict(zip(table.column_names, table.columns, strict=True))
    if old_years is not None:
        years = old_years.mapped[nodes.start : nodes.stop]
        columns["year"] = pa.array(years, mask=years == UNKNOWN_YEAR)
    for name, new in found.items():
        new = new.cast(pa.string()) if new.type == pa.large_string() else new
        had = columns.get(name, new).cast(new.type)
        columns[name] = pc.coalesce(new, had) if overwrite else pc.coalesce(had, new)
    table = pa.table({name: columns[name] for name in dict.fromkeys([*table.column_names, *found])})
    writer.write_part(number, table.schema, [table])
    filled = {name: len(nodes) - table[name].null_count for name in table.column_names}
    return {"nodes": len(nodes), "matched": matched, **filled}


def _papers(join: Join, nodes: range) -> tuple[dict[str, pa.ChunkedArray], int]:
    records, texts, languages = (_latest(join, kind, nodes) for kind in PAPER_KINDS)
    sources, columns = join.job.sources, {}
    for source, column in list(id_columns().items())[1:]:
        is_own = numbers(records, "order") == (sources.index(source) if source in sources else -1)
        columns[column] = taken(records, "id", choose(records, "id", len(nodes), is_own))
    for rows, name in (
        (records, "doi"),
        (records, "title"),
        (texts, "abstract"),
        (records, "year"),
    ):
        columns[name] = taken(rows, name, choose(rows, name, len(nodes)))
    columns["year"] = columns["year"].cast(pa.int16())
    columns["language"] = commonest_language(languages, len(nodes))
    return columns, _distinct_nodes(records)


def _names(join: Join, node_type: str, nodes: range) -> tuple[dict[str, pa.ChunkedArray], int]:
    rows = join.buckets(f"{node_type}_names").read(nodes, name=pa.large_string())
    return {"name": taken(rows, "name", choose(rows, "name", len(nodes)))}, _distinct_nodes(rows)


def _latest(join: Join, kind: str, nodes: range) -> pa.Table:
    """Return a bucket's rows, less those that their source has updated since."""
    types = {name: KINDS[kind].field(name).type for name in PAPER_KINDS[kind]}
    rows = join.buckets(kind).read(nodes, updated=pa.int64(), **types)
    groups = numbers(rows, "node") * len(join.job.sources) + numbers(rows, "order")
    is_latest = np.zeros(len(rows), bool)
    is_latest[winners(groups, np.arange(len(rows)), -numbers(rows, "updated"))] = True
    return kept(rows, is_latest)


def _distinct_nodes(rows: pa.Table) -> int:
    return int(np.count_nonzero(np.bincount(numbers(rows, "node"))))
