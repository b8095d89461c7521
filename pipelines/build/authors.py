"""Choose each paper's authors, and recognise one person in two sources.

A paper takes its authors from the first source that names any. An author of a later source is the
same as one of those who has the same name on that paper, if that is one person over all papers.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from igb.pipelines.build import links
from igb.pipelines.build.buckets import (
    Buckets,
    finished_files,
    kept,
    numbers,
    read_batches,
    table_file,
    winners,
)
from igb.pipelines.build.job import Job, how_many, run_all
from igb.pipelines.build.keys import ABSENT, KeyMap, mix, name_keys
from igb.pipelines.build.nodes import all_ids, save_numbering
from igb.pipelines.build.reading import Piece, of_kind, placed, rows_of
from igb.pipelines.runner import Runner
from igb.pipelines.sorting import SortedKeys
from igb.store.schema import Array

_NAMES = ("name", "listed_name")
_NAMESAKES = "namesake"


def listed_names(pieces: Sequence[Piece], source: str) -> list[Piece]:
    """Return the pieces that name a source's authors apart from their papers."""
    return [p for p in of_kind(pieces, "author_names", source) if "papers" not in p.reader.kinds]


def save_listed_names(job: Job, pieces: Sequence[Piece], source: str) -> None:
    """Save the map from a source's authors to the keys of their names."""
    own = listed_names(pieces, source)
    count = sum(job.counts(f"read-{piece.number}")["author_names/rows"] for piece in own)
    tables = (table for piece in own for table in rows_of(job, piece, "author_names"))
    blocks = ((numbers(table, "id"), name_keys(table["name"])) for table in tables)
    KeyMap.gather(count, blocks).save(_listed_file(job, source))


def link_authors(job: Job, pieces: Sequence[Piece], num_papers: int, runner: Runner) -> int:
    """Save the links to authors and institutes, number the authors, and return their count."""
    rows = Buckets(job, "authorships", num_papers)
    runner.map("Reading authorships", partial(_route, rows), of_kind(pieces, "authorships"))
    runner.map("Choosing authors", partial(_choose, rows), job.buckets(num_papers))
    used, namesakes = (
        {source: links.sorted_ids(job, name, source, runner) for source in job.sources}
        for name in ("author", _NAMESAKES)
    )
    return run_all(runner, "Numbering author nodes", partial(_number, job, used, namesakes))[0]


def _route(rows: Buckets, piece: Piece) -> None:
    job, file = rows.job, _listed_file(rows.job, piece.source)
    listed = KeyMap.load(file) if file.exists() else KeyMap.of(np.empty(0, np.int64))

    def tables(counts: Counter[str]) -> Iterator[pa.Table]:
        for table in placed(job, piece, "authorships", counts):
            authors = numbers(table, "author")
            counts["authorships/no_author_id"] += how_many(authors < 0)
            yield kept(table.append_column("listed_name", [listed[authors]]), authors >= 0)

    with job.tally(f"authorships-{piece.number}") as counts:
        rows.write(piece.number, tables(counts))


def _choose(rows: Buckets, papers: range) -> None:
    job, task = rows.job, papers.start
    table = rows.read(papers, **dict.fromkeys(("author", "institute", *_NAMES), pa.int64()))
    nodes, order, authors, institutes, *names = (numbers(table, c) for c in table.column_names)
    used, ranks = winners(nodes, np.arange(len(table)), order), order >> 1
    first_rank = np.zeros(len(papers), np.int8)
    first_rank[nodes[used]] = ranks[used]
    later = np.flatnonzero(ranks != first_rank[nodes])
    if len(later):
        keys = [np.where(name[used] >= 0, mix(name[used], nodes[used]), ABSENT) for name in names]
        by_name = KeyMap.gather(2 * len(used), [(key, authors[used]) for key in keys])
        same = by_name[np.where(names[0][later] >= 0, mix(names[0][later], nodes[later]), ABSENT)]
        later, same = later[same != ABSENT], same[same != ABSENT]
    for rank, source in enumerate(job.sources):
        own = used[ranks[used] == rank]
        heads = (nodes[own] + papers.start).astype(np.uint32)
        links.add(job, "written_by", source, task, heads, authors[own])
        own = own[institutes[own] >= 0]
        links.add(job, "affiliated_to", source, task, authors[own], institutes[own])
        if (mask := ranks[later] == rank).any():
            own = later[mask]
            pairs = pa.table({"id": authors[own], "rank": first_rank[nodes[own]], "as": same[mask]})
            with table_file(job.folder / _NAMESAKES / source / str(task), pairs.schema) as file:
                file.write_table(pairs)
            links.add_ids(job, _NAMESAKES, source, task, authors[own])
    with job.tally(f"authors-{task}") as counts:
        counts["authorships/used"] = len(used)
        counts["authorships/superseded"] = len(table) - len(used)


def _number(job: Job, used: Mapping[str, SortedKeys], namesakes: Mapping[str, SortedKeys]) -> int:
    count = 0
    with job.tally("author-nodes") as counts:
        for source in job.sources:
            own, (ids, nodes) = all_ids(used[source]), _recognised(job, source, namesakes[source])
            own = own[KeyMap.of(ids)[own] == ABSENT]
            counts[f"authors/{source}/matched_by_name"] = len(ids)
            counts[f"authors/{source}/new"] = len(own)
            ids = np.concatenate((ids, own))
            nodes = np.concatenate((nodes, np.arange(count, count + len(own))))
            count += len(own)
            save_numbering(job, "author", source, ids, nodes, count)
    return count


def _recognised(job: Job, source: str, namesakes: SortedKeys) -> tuple[Array, Array]:
    """Return a source's authors whose namesakes in earlier sources are one node, and that node."""
    ids = all_ids(namesakes)
    earlier = job.sources[: job.sources.index(source)]
    maps = [KeyMap.load(links.nodes_file(job, "author", name)) for name in earlier]

    def pairs() -> Iterator[tuple[Array, Array]]:
        for file in finished_files(job.folder / _NAMESAKES / source):
            for table in read_batches(file):
                for rank, nodes in enumerate(maps):
                    own = kept(table, numbers(table, "rank") == rank)
                    # Two namesakes on one paper have no id here, and so no node.
                    yield numbers(own, "id"), nodes[numbers(own, "as")]

    nodes = KeyMap.gather(len(ids), pairs())[ids]
    return ids[nodes >= 0], nodes[nodes >= 0]


def _listed_file(job: Job, source: str) -> Path:
    return job.folder / "listed-names" / source
