"""Store both tasks with their splits, and the papers' years."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from igb.pipelines.build import fields, papers, rulings
from igb.pipelines.build.buckets import choose, kept, numbers, read_batches, taken
from igb.pipelines.build.job import Job, how_many
from igb.pipelines.build.keys import KeyMap, load
from igb.pipelines.build.reading import Piece, of_kind, rows_of
from igb.pipelines.fields import COARSE_FIELDS
from igb.pipelines.runner import Runner
from igb.pipelines.sorting import distinct
from igb.pipelines.splits import write_splits
from igb.store import Draft
from igb.store.manifest import Manifest
from igb.store.schema import UNLABELLED, Array

FINE_CLASSES = 2983
FINE_MIN_PAPERS = 5


def write_labels(
    job: Job, pieces: Sequence[Piece], draft: Draft, seed: int, runner: Runner
) -> None:
    """Have workers store the arrays. Only their entries in the manifest come back."""
    steps = (partial(_coarse, job), partial(_fine, job, pieces), partial(_years, job))
    for manifest in runner.map("Writing labels", partial(_on_copy, draft), steps):
        _update(draft.manifest, manifest)
    splits = [partial(write_splits, seed=seed)]
    (draft.manifest,) = runner.map("Writing splits", partial(_on_copy, draft), splits)


def _on_copy(draft: Draft, step: Callable[[Draft], None]) -> Manifest:
    step(own := copy.deepcopy(draft))
    return own.manifest


def _update(record: Any, changes: Any) -> None:
    for key, value in changes.items():
        if isinstance(record.get(key), dict):
            _update(record[key], value)
        elif value is not None:
            record[key] = value


def _years(job: Job, draft: Draft) -> None:
    writer = draft.year_array()
    writer.write(papers.years(job, draft.manifest["nodes"]["paper"]))
    draft.set_years(writer)


def _coarse(job: Job, draft: Draft) -> None:
    def blocks() -> Iterator[Array]:
        for nodes in job.buckets(draft.manifest["nodes"]["paper"]):
            ruled, classes = rulings.in_bucket(job, nodes)
            labels = rulings.first_opinion(fields.opinions_of(job, nodes))
            labels[ruled] = classes
            yield labels

    _write_task(job, draft, "coarse", blocks(), list(COARSE_FIELDS.values()))


def _fine(job: Job, pieces: Sequence[Piece], draft: Draft) -> None:
    buckets = job.buckets(draft.manifest["nodes"]["paper"])
    if sets := _commonest_sets(job, buckets):
        classes, names = KeyMap.of(np.array(list(sets))), _field_names(job, pieces)
        blocks = (classes[load(fields.bucket_file(job, "sets", nodes))] for nodes in buckets)
        class_names = [" + ".join(names[role] for role in roles) for roles in sets.values()]
        _write_task(job, draft, "fine", blocks, class_names)


def _commonest_sets(job: Job, buckets: Sequence[range]) -> dict[int, list[int]]:
    """Return the members of each fine class by its key, in class order."""

    def summaries() -> Iterator[pa.Table]:
        for nodes in buckets:
            yield from read_batches(fields.bucket_file(job, "members", nodes))

    found = (numbers(table, "key").copy() for table in summaries())
    keys = distinct(np.concatenate([np.empty(0, np.int64), *found]))
    positions, sizes = KeyMap.of(keys), np.zeros(len(keys), np.int64)
    for table in summaries():
        sizes[positions[numbers(table, "key")]] += numbers(table, "papers")
    least = max([FINE_MIN_PAPERS, *np.sort(sizes)[::-1][FINE_CLASSES - 1 : FINE_CLASSES]])
    wanted = sizes >= least
    members: dict[int, list[int]] = {}
    for table in summaries():
        own = positions[numbers(table, "key")]
        lists = kept(table, wanted[own])["roles"].to_pylist()
        members.update(zip(own[wanted[own]].tolist(), lists, strict=True))
        wanted[own] = False
    ranked = sorted(members, key=lambda position: (-sizes[position], members[position]))
    return {int(keys[position]): members[position] for position in ranked[:FINE_CLASSES]}


def _field_names(job: Job, pieces: Sequence[Piece]) -> list[str]:
    """Return the name of the field in each role."""
    ids, tables = load(fields.label_ids_file(job)), []
    roles = KeyMap.of(ids)
    for piece in of_kind(pieces, "fos_names"):
        for table in rows_of(job, piece, "fos_names"):
            found = roles[numbers(table, "id")]
            order = np.full(len(table), job.sources.index(piece.source))
            rows = pa.table({"node": found, "order": order, "name": table["name"]})
            tables.append(kept(rows, found >= 0))
    rows = pa.concat_tables(tables)
    names = taken(rows, "name", choose(rows, "name", len(ids))).to_pylist()
    return [name or str(field) for name, field in zip(names, ids, strict=True)]


def _write_task(
    job: Job, draft: Draft, task: str, blocks: Iterable[Array], names: Sequence[str]
) -> None:
    def counted() -> Iterator[Array]:
        for labels in blocks:
            counts[f"labels/{task}/labelled"] += how_many(labels != UNLABELLED)
            yield labels

    with job.tally(f"task-{task}") as counts:
        counts[f"labels/{task}/classes"] = len(names)
        writer = draft.label_array(task)
        writer.write(counted())
    draft.set_labels(task, writer, names)
