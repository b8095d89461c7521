"""The `cites` relation: the union of the sources' references between papers."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from igb.pipelines.build.buckets import gathered, kept, numbers
from igb.pipelines.build.job import Job, how_many
from igb.pipelines.build.reading import Piece, of_kind, paper_places, placed
from igb.pipelines.runner import Runner
from igb.pipelines.topology import write_relation
from igb.store import Draft
from igb.store.schema import Array


def write_citations(job: Job, pieces: Sequence[Piece], draft: Draft, runner: Runner) -> None:
    """Store the relation."""
    parts = [partial(_edges, job, piece) for piece in of_kind(pieces, "citations")]
    found = write_relation(draft, ("paper", "cites", "paper"), parts, runner)
    with job.tally("cites") as counts:
        counts["citations/self_citations"] = found.self_loops
        counts["citations/duplicates"] = found.duplicates
        counts["citations/used"] = found.edges


def _edges(job: Job, piece: Piece) -> Iterator[tuple[Array, Array]]:
    with job.tally(f"citations-{piece.number}") as counts:
        for table in gathered(_resolved(job, piece, counts), job.sizes.held_bytes // 2):
            yield numbers(table, "node"), numbers(table, "cited")


def _resolved(job: Job, piece: Piece, counts: Counter[str]) -> Iterator[pa.Table]:
    places = paper_places(job, piece.source)
    for table in placed(job, piece, "citations", counts):
        cited = places[ids := numbers(table, "cited")]
        unresolved = how_many(ids < 0)
        counts["citations/no_target"] += unresolved
        counts["citations/unknown_target"] += how_many(cited < 0) - unresolved
        edges = pa.table({"node": table["node"], "cited": (cited >> 1).astype(np.uint32)})
        yield kept(edges, cited >= 0)
