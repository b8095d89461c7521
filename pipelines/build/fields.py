"""Sort fields of study by level: 0 gives the coarse class, 1 the fine class, the rest topics."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from igb.pipelines.build import links
from igb.pipelines.build.buckets import Buckets, gathered, kept, numbers, table_file, winners
from igb.pipelines.build.job import Job, how_many
from igb.pipelines.build.keys import ABSENT, KeyMap, load, mix, save
from igb.pipelines.build.reading import Piece, of_kind, placed, rows_of
from igb.pipelines.fields import COARSE_FIELDS
from igb.pipelines.runner import Runner
from igb.pipelines.sorting import distinct
from igb.store.schema import UNLABELLED, Array

# A field's role: its coarse class, or FINE plus its place among the level-1 fields by id, or:
FINE = len(COARSE_FIELDS)
_TOPIC = np.iinfo(np.int32).max


def save_roles(job: Job, pieces: Sequence[Piece]) -> None:
    """Save the role of every field. One with several levels has the lowest."""
    fine = every = np.empty(0, np.int64)
    for piece in of_kind(pieces, "fos_levels"):
        for table in rows_of(job, piece, "fos_levels"):
            ids, levels = numbers(table, "id"), numbers(table, "level")
            fine = distinct(np.concatenate((fine, ids[levels == 1])))
            every = distinct(np.concatenate((every, ids[levels > 1])))
    coarse = np.array(list(COARSE_FIELDS))
    labels = np.concatenate((coarse, np.setdiff1d(fine, coarse)))
    topics = np.setdiff1d(every, labels)
    roles = np.concatenate((np.arange(len(labels)), np.full(len(topics), _TOPIC)))
    KeyMap.of(np.concatenate((labels, topics)), roles).save(job.folder / "fields" / "roles")
    save(label_ids_file(job), labels)


def label_ids_file(job: Job) -> Path:
    """The id of the field in each role that makes labels."""
    return job.folder / "fields" / "ids"


def bucket_file(job: Job, name: str, papers: range) -> Path:
    """A bucket's "opinions" (each source's coarse classes), "sets" (keys) or their "members"."""
    return job.folder / "fields" / name / str(papers.start)


def sort_fields(
    job: Job, pieces: Sequence[Piece], num_papers: int, label_topics: bool, runner: Runner
) -> None:
    """Save the links to topics, and what each bucket's labels are made from."""
    rows = Buckets(job, "scores", num_papers)
    runner.map("Reading fields", partial(_route, rows, label_topics), of_kind(pieces, "scores"))
    runner.map("Choosing fields", partial(_choose, rows), job.buckets(num_papers))


def _route(rows: Buckets, label_topics: bool, piece: Piece) -> None:
    job, roles = rows.job, KeyMap.load(rows.job.folder / "fields" / "roles")

    def tables(counts: Counter[str]) -> Iterator[pa.Table]:
        for number, table in enumerate(
            gathered(placed(job, piece, "scores", counts), job.sizes.held_bytes)
        ):
            role, is_positive = roles[ids := numbers(table, "fos")], numbers(table, "score") > 0
            is_label = (role >= 0) & (role < np.where(is_positive, _TOPIC, FINE))
            is_topic = is_positive & (role >= 0 if label_topics else role == _TOPIC)
            unknown, used = how_many(role < 0), how_many(is_label | is_topic)
            counts["scores/unknown_field"] += unknown
            counts["scores/score_of_zero"] += len(table) - unknown - used
            counts["scores/only_topics"] += how_many(is_topic & ~is_label)
            heads = numbers(table, "node")[is_topic]
            links.add(job, "topic", piece.source, f"{piece.number}-{number}", heads, ids[is_topic])
            labels = table.drop_columns("fos").append_column("role", [role.astype(np.int32)])
            yield kept(labels, is_label)

    with job.tally(f"scores-{piece.number}") as counts:
        rows.write(piece.number, tables(counts))


def _choose(rows: Buckets, papers: range) -> None:
    job, table = rows.job, rows.read(papers, score=pa.float64(), role=pa.int32())
    nodes, order, scores, roles = (numbers(table, column) for column in table.column_names)
    opinions = np.full((len(job.sources), len(papers)), UNLABELLED, np.int8)
    for rank, classes in enumerate(opinions):
        own = np.flatnonzero((roles < FINE) & (order >> 1 == rank))
        best = winners(nodes, own, order, -scores, roles)
        classes[nodes[best]] = roles[best]
    save(bucket_file(job, "opinions", papers), opinions)

    fine = winners(nodes, np.flatnonzero(roles >= FINE), order)
    pairs = distinct(nodes[fine] << 32 | roles[fine])
    holders, members = pairs >> 32, pairs & 0xFFFFFFFF
    starts = np.flatnonzero(np.diff(holders, prepend=-1))
    keys = mix(np.add.reduceat(mix(members), starts))
    sets = np.full(len(papers), ABSENT)
    sets[holders[starts]] = keys
    save(bucket_file(job, "sets", papers), sets)
    keys, first, sizes = np.unique(keys, return_index=True, return_counts=True)
    lists = pa.LargeListArray.from_arrays(np.append(starts, len(members)), members).take(first)
    summary = pa.table({"key": keys, "papers": sizes, "roles": lists})
    with table_file(bucket_file(job, "members", papers), summary.schema) as file:
        file.write_table(summary)
    with job.tally(f"fields-{papers.start}") as counts:
        counts["scores/for_labels"] = len(table)


def opinions_of(job: Job, papers: range) -> Array:
    """Return each source's coarse class for the papers of a bucket, a row for each source."""
    return load(bucket_file(job, "opinions", papers))
