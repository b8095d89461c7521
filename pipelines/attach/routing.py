"""Keep the sources' rows that describe the dataset's nodes, and send them to their buckets."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import count

import numpy as np
import pyarrow as pa

from igb.pipelines.attach.index import Index
from igb.pipelines.build.buckets import Buckets, kept, numbers
from igb.pipelines.build.job import Job
from igb.pipelines.build.keys import mix
from igb.pipelines.build.reading import Piece, parsed
from igb.pipelines.runner import Runner
from igb.store.schema import Array
from igb.store.table import StoredTable

# The columns kept of each kind of row about papers.
PAPER_KINDS = {
    "papers": ["id", "doi", "title", "year"],
    "abstracts": ["abstract"],
    "languages": ["language"],
}
# Every OpenAlex file names the same fields, institutes and venues again, so few fill a bucket.
_REPEATED_BUCKET = 1 << 12


@dataclass(frozen=True)
class Join:
    """What every task knows. `tables` are those that have MAG ids, by node type."""

    job: Job
    tables: Mapping[str, StoredTable]

    def count(self, node_type: str) -> int:
        return self.tables[node_type].record["rows"]

    def by_mag_id(self, node_type: str) -> Index:
        return Index.plan(self.job, node_type, self.count(node_type))

    def by_source_id(self, source: str) -> Index:
        """The papers of the records that were kept, for files that know no MAG ids."""
        return Index.plan(self.job, f"{source}-records", self.count("paper"))

    def buckets(self, kind: str) -> Buckets:
        node_type, job = "paper" if kind in PAPER_KINDS else kind.removesuffix("_names"), self.job
        if node_type not in ("paper", "author"):
            size = min(_REPEATED_BUCKET, job.sizes.bucket_nodes)
            job = replace(job, sizes=replace(job.sizes, bucket_nodes=size))
        return Buckets(job, f"rows/{kind}", self.count(node_type))

    def wanted(self, pieces: Sequence[Piece]) -> list[Piece]:
        """Return the pieces that can add something, largest first, giving only those kinds."""
        found = []
        for piece in pieces:
            # Semantic Scholar and OpenAlex number authors in their own ways.
            types = [kind for kind in self.tables if kind != "author" or piece.source == "mag"]
            useful = [*PAPER_KINDS, "claims", *(f"{kind}_names" for kind in types)]
            if kinds := tuple(kind for kind in piece.reader.kinds if kind in useful):
                found.append(replace(piece, reader=replace(piece.reader, kinds=kinds)))
        return sorted(found, key=lambda piece: -piece.chunk.size)


def index_nodes(join: Join, node_types: Sequence[str], runner: Runner) -> None:
    """Make each type's index from its MAG ids."""
    parts = [
        (kind, *part) for kind in node_types for part in enumerate(join.tables[kind].part_rows)
    ]
    runner.map("Reading MAG ids", partial(_add_ids, join), parts)
    for kind in node_types:
        join.by_mag_id(kind).finish(f"Indexing {kind} nodes", runner)


def _add_ids(join: Join, part: tuple[str, int, range]) -> None:
    node_type, number, nodes = part
    ids = join.tables[node_type].read(["mag_id"], nodes)["mag_id"].fill_null(-1).to_numpy()
    index, known = join.by_mag_id(node_type), np.flatnonzero(ids >= 0)
    index.pairs.write(number, [index.rows(ids[known], known + nodes.start)])


def route(join: Join, piece: Piece) -> None:
    """Parse a piece once, and write out what it says of our nodes."""
    held: dict[Buckets, list[pa.Table]] = defaultdict(list)
    files, size = count(piece.number << 32), 0

    def flush() -> None:
        while held:
            buckets, tables = held.popitem()
            buckets.write(next(files), tables)

    for buckets, table in _placed(join, piece):
        if len(table):
            held[buckets].append(table)
            if (size := size + table.nbytes) > join.job.sizes.held_bytes:
                flush()
                size = 0
    flush()


def _placed(join: Join, piece: Piece) -> Iterator[tuple[Buckets, pa.Table]]:
    by_mag_id, by_source_id = cache(join.by_mag_id), join.by_source_id(piece.source)
    named = cache(lambda node_type: np.zeros(join.count(node_type), bool))

    def rows(kind: str, table: pa.Table, nodes: Array, updated: Array) -> tuple[Buckets, pa.Table]:
        order = np.full(len(table), join.job.sources.index(piece.source), np.int8)
        columns = {name: table[name] for name in PAPER_KINDS.get(kind, ["name"])}
        placed = {"node": nodes.astype(np.uint32), "order": order, "updated": updated, **columns}
        return join.buckets(kind), kept(pa.table(placed), nodes >= 0)

    for tables in parsed(join.job, piece):
        records, claims = tables.pop("papers", None), tables.pop("claims", None)
        texts = {kind: tables.pop(kind) for kind in PAPER_KINDS if kind in tables}
        if records is None:
            for kind, table in texts.items():
                for found, papers in _by_record_id(by_source_id, table):
                    yield rows(kind, found, papers, np.full(len(found), -1))
        else:
            dates = numbers(records, "updated")
            for rank, papers in enumerate(_by_mag_ids(by_mag_id("paper"), records, claims)):
                yield rows("papers", records, papers, dates)
                ours = papers >= 0
                keys = _ranked(numbers(records, "id")[ours], rank)
                yield by_source_id.pairs, by_source_id.rows(keys, papers[ours])
                for kind, table in texts.items():
                    positions = numbers(table, "paper")
                    yield rows(kind, table, papers[positions], dates[positions])
        for kind, table in tables.items():
            node_type = kind.removesuffix("_names")
            nodes = by_mag_id(node_type)[numbers(table, "id")]
            nodes[~np.asarray(table["name"].is_valid())] = -1
            if records is not None:
                nodes = _first_mentions(nodes, named(node_type))
            yield rows(kind, table, nodes, np.full(len(table), -1))


def _by_mag_ids(index: Index, records: pa.Table, claims: pa.Table | None) -> Iterator[Array]:
    """Yield each record's first paper or a negative number, then its second, and on."""
    nodes = index[numbers(records, "mag_id")]
    if claims is None or not len(claims):
        yield nodes
        return
    positions = np.concatenate([np.arange(len(records)), numbers(claims, "paper")])
    nodes = np.concatenate([nodes, index[numbers(claims, "mag_id")]])
    pairs = np.unique((positions << 32 | nodes)[nodes >= 0])
    while len(pairs):
        positions, first = np.unique(pairs >> 32, return_index=True)
        papers = np.full(len(records), -1)
        papers[positions] = pairs[first] & 0xFFFFFFFF
        yield papers
        pairs = np.delete(pairs, first)


def _by_record_id(index: Index, table: pa.Table) -> Iterator[tuple[pa.Table, Array]]:
    """Yield the rows whose record has a first paper, with that paper, then a second, and on."""
    for rank in count():
        papers = index[_ranked(numbers(table, "paper"), rank)]
        if not len(table := kept(table, papers >= 0)):
            return
        yield table, papers[papers >= 0]


def _ranked(ids: Array, rank: int) -> Array:
    """An index has one node for a key, so a record has a key for each of its papers."""
    return mix(ids, rank) if rank else ids


def _first_mentions(nodes: Array, seen: Array) -> Array:
    """Return `nodes` with -1 for each that came before."""
    distinct, first = np.unique(nodes, return_index=True)
    first = first[(distinct >= 0) & ~seen[distinct.clip(0)]]
    found = np.full(len(nodes), -1)
    found[first] = nodes[first]
    seen[nodes[first]] = True
    return found
