"""The paper table, with each value from the first source that has it, and the papers' venues."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from igb.pipelines.build import links
from igb.pipelines.build.buckets import Buckets, choose, numbers, taken, winners
from igb.pipelines.build.job import Job, run_all
from igb.pipelines.build.keys import load, save
from igb.pipelines.build.reading import Piece, of_kind, placed
from igb.pipelines.build.source import KINDS, id_columns
from igb.pipelines.runner import Runner
from igb.store.schema import UNKNOWN_YEAR, Array
from igb.store.table import TableWriter

KINDS_READ = ("abstracts", "papers", "languages")
_COLUMNS = ("id", "mag_id", "doi", "title", "year", "journal", "conference")
_VENUES = {"published": "journal", "venue": "conference"}


def write_papers(
    job: Job, pieces: Sequence[Piece], num_papers: int, writer: TableWriter, runner: Runner
) -> None:
    """Fill the table's parts, and save the years and the links to journals and conferences."""
    routes = [
        partial(_route, Buckets(job, f"text/{kind}", num_papers), kind, piece)
        for kind in KINDS_READ
        for piece in of_kind(pieces, kind)
    ]
    run_all(runner, "Reading text", *routes)
    task = partial(_write_part, job, num_papers, writer)
    runner.map("Writing the paper table", task, enumerate(job.buckets(num_papers)))


def years(job: Job, num_papers: int) -> Iterator[Array]:
    """Yield the papers' years, a bucket at a time."""
    return (load(_years_file(job, papers)) for papers in job.buckets(num_papers))


def _route(rows: Buckets, kind: str, piece: Piece) -> None:
    with rows.job.tally(f"{kind}-{piece.number}") as counts:
        tables = placed(rows.job, piece, kind, counts)
        if kind == "papers":
            tables = (table.select(["node", "order", *_COLUMNS]) for table in tables)
        rows.write(piece.number, tables)


def _write_part(job: Job, num_papers: int, writer: TableWriter, part: tuple[int, range]) -> None:
    number, papers = part

    def read(kind: str, *columns: str) -> pa.Table:
        types = {column: KINDS[kind].field(column).type for column in columns}
        return Buckets(job, f"text/{kind}", num_papers).read(papers, **types)

    def best(rows: pa.Table, column: str, among: Array | None = None) -> pa.ChunkedArray:
        return taken(rows, column, choose(rows, column, len(papers), among))

    records, columns = read("papers", *_COLUMNS), {}
    ranks = numbers(records, "order") >> 1
    for source, column in id_columns().items():
        rank = job.sources.index(source) if source in job.sources else -1
        columns[column] = best(records, "id", ranks == rank)
    columns["mag_id"] = best(records, "mag_id")
    columns |= {"doi": best(records, "doi"), "title": best(records, "title")}
    texts, languages = read("abstracts", "abstract"), read("languages", "language")
    columns["abstract"] = best(texts, "abstract")
    columns["year"] = best(records, "year").cast(pa.int16())
    columns["language"] = commonest_language(languages, len(papers))
    table = pa.table(columns)
    schema = pa.schema(
        field.with_type(pa.string()) if field.type == pa.large_string() else field
        for field in table.schema
    )
    writer.write_part(number, schema, [table.cast(schema)])
    save(_years_file(job, papers), table["year"].fill_null(UNKNOWN_YEAR).to_numpy())

    for relation, column in _VENUES.items():
        chosen = choose(records, column, len(papers))
        for rank, source in enumerate(job.sources):
            own = np.flatnonzero((chosen >= 0) & (ranks[chosen] == rank))
            heads, tails = own + papers.start, numbers(records, column)[chosen[own]]
            links.add(job, relation, source, number, heads.astype(np.uint32), tails)
    with job.tally(f"paper-table-{number}") as counts:
        for kind, rows, column in (
            ("abstracts", texts, "abstract"),
            ("languages", languages, "language"),
        ):
            counts[f"{kind}/empty"] = empty = rows[column].null_count
            counts[f"{kind}/used"] = used = len(papers) - table[column].null_count
            counts[f"{kind}/superseded"] = len(rows) - empty - used


def commonest_language(rows: pa.Table, size: int) -> pa.Array:
    """Return each paper's commonest language, ties to the first in alphabetical order."""
    given = rows["language"].combine_chunks().dictionary_encode()
    # A cell may list several codes, of which the first counts.
    codes = pc.struct_field(
        pc.extract_regex(pc.ascii_lower(given.dictionary), r"(?P<c>[a-z][\w-]*)"), 0
    )
    names = pc.unique(codes).drop_null().sort()
    code = pc.index_in(codes, names).take(given.indices).fill_null(-1).to_numpy()
    nodes = numbers(rows, "node")
    first = winners(nodes, np.flatnonzero(code >= 0), numbers(rows, "order"))
    pairs, votes = np.unique(nodes[first] << 32 | code[first], return_counts=True)
    pairs = pairs[winners(pairs >> 32, np.arange(len(pairs)), -votes, pairs)]
    chosen = np.full(size, -1)
    chosen[pairs >> 32] = pairs & 0xFFFFFFFF
    return names.take(pa.array(chosen, mask=chosen < 0))


def _years_file(job: Job, papers: range) -> Path:
    return job.folder / "years" / str(papers.start)
