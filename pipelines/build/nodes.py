"""Number the nodes of a type other than papers, and write their table."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from igb.pipelines.build import links
from igb.pipelines.build.buckets import Buckets, choose, kept, numbers, taken
from igb.pipelines.build.job import Job, how_many, run_all
from igb.pipelines.build.keys import ABSENT, KeyMap, load, save
from igb.pipelines.build.reading import Piece, of_kind, rows_of
from igb.pipelines.build.source import id_columns
from igb.pipelines.runner import Runner
from igb.pipelines.sorting import SortedKeys, distinct
from igb.store import Draft
from igb.store.schema import Array
from igb.store.table import TableWriter


def all_ids(keys: SortedKeys) -> Array:
    """Return a set of ids as one array."""
    return np.concatenate([np.empty(0, np.uint64), *keys.blocks(range(len(keys)))]).view(np.int64)


def number_shared(job: Job, node_type: str, runner: Runner) -> int:
    """Number a type whose ids mean the same in every source, and return its count."""
    sets = {source: links.sorted_ids(job, node_type, source, runner) for source in job.sources}
    if not any(sets.values()):
        return 0
    task = partial(_number_shared, job, node_type, sets)
    return run_all(runner, f"Numbering {node_type} nodes", task)[0]


def _number_shared(job: Job, node_type: str, sets: Mapping[str, SortedKeys]) -> int:
    ids = {source: all_ids(keys) for source, keys in sets.items()}
    union = distinct(np.concatenate(list(ids.values())))
    nodes = KeyMap.of(union)
    for source, own in ids.items():
        save_numbering(job, node_type, source, own, nodes[own], len(union))
    return len(union)


def save_numbering(
    job: Job, node_type: str, source: str, ids: Array, nodes: Array, count: int
) -> None:
    """Save the nodes of a source's ids, and the lowest id of each of the first `count` nodes."""
    KeyMap.of(ids, nodes).save(links.nodes_file(job, node_type, source))
    lowest = np.full(count, ABSENT)
    np.minimum.at(lowest.view(np.uint64), nodes, ids.view(np.uint64))
    save(_ids_file(job, node_type, source), lowest)


def write_table(
    job: Job, pieces: Sequence[Piece], node_type: str, draft: Draft, runner: Runner
) -> None:
    """Store the ids and the name of each node. Without nodes, only account for the names."""
    count = draft.manifest["nodes"].get(node_type, 0)
    names, own = Buckets(job, f"names/{node_type}", count), of_kind(pieces, f"{node_type}_names")
    runner.map(f"Placing {node_type} names", partial(_route, names, node_type), own)
    if count:
        buckets = job.buckets(count)
        writer = draft.table(node_type, len(buckets))
        task = partial(_write_part, names, node_type, writer)
        runner.map(f"Writing the {node_type} table", task, enumerate(buckets))
        draft.set_table(node_type, writer)


def _route(names: Buckets, node_type: str, piece: Piece) -> None:
    job, kind = names.job, f"{node_type}_names"
    file = links.nodes_file(job, node_type, piece.source)
    nodes = KeyMap.load(file) if names.num_nodes else KeyMap.of(np.empty(0, np.int64))

    def tables(counts: Counter[str]) -> Iterator[pa.Table]:
        for table in rows_of(job, piece, kind):
            found = nodes[numbers(table, "id")]
            counts[f"{kind}/unlinked"] += how_many(found < 0)
            order = np.full(len(table), job.sources.index(piece.source), np.int8)
            rows = {"node": found.astype(np.uint32), "order": order, "name": table["name"]}
            yield kept(pa.table(rows), found >= 0)

    with job.tally(f"{kind}-{piece.number}") as counts:
        names.write(piece.number, tables(counts))


def _write_part(
    names: Buckets, node_type: str, writer: TableWriter, part: tuple[int, range]
) -> None:
    job, (number, nodes) = names.job, part
    columns = {}
    for source, column in id_columns().items():
        ids = np.full(len(nodes), ABSENT)
        if source in job.sources:
            held = load(_ids_file(job, node_type, source))[nodes.start : nodes.stop]
            ids[: len(held)] = held
        columns[column] = pa.array(ids, mask=ids < 0)
    rows = names.read(nodes, name=pa.large_string())
    chosen = choose(rows, "name", len(nodes))
    table = pa.table(columns | {"name": taken(rows, "name", chosen).cast(pa.string())})
    writer.write_part(number, table.schema, [table])
    with job.tally(f"{node_type}-table-{number}") as counts:
        counts[f"{node_type}_names/used"] = used = how_many(chosen >= 0)
        counts[f"{node_type}_names/duplicates"] = len(rows) - used


def _ids_file(job: Job, node_type: str, source: str) -> Path:
    return job.folder / "nodes" / node_type / f"{source}.ids"
