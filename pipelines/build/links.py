"""Edges whose ends, papers aside, still go by their source's ids."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from igb.pipelines.build.buckets import finished_files, gathered, numbers, read_batches, table_file
from igb.pipelines.build.job import Job
from igb.pipelines.build.keys import KeyMap
from igb.pipelines.runner import Runner
from igb.pipelines.sorting import Run, SortedKeys, merge
from igb.pipelines.topology import write_relation
from igb.store import Draft
from igb.store.schema import RELATIONS, Array

_FILES_PER_TASK = 8


def add(job: Job, relation: str, source: str, task: object, heads: Array, tails: Array) -> None:
    """Save a task's edges. The ids at their tails become nodes."""
    if len(heads):
        table = pa.table({"head": heads, "tail": tails})
        with table_file(job.folder / "links" / relation / source / str(task), table.schema) as file:
            file.write_table(table)
        with job.tally(f"links-{relation}-{source}-{task}") as counts:
            counts[f"relations/{relation}/rows"] = len(table)
        add_ids(job, RELATIONS[relation][1], source, task, tails)


def add_ids(job: Job, name: str, source: str, task: object, ids: Array) -> None:
    """Add ids to a source's set of them."""
    Run.write(job.folder / "ids" / name / source / str(task), ids.astype(np.uint64))


def sorted_ids(job: Job, name: str, source: str, runner: Runner) -> SortedKeys:
    """Return a source's set of ids."""
    files = finished_files(job.folder / "ids" / name / source)
    runs = [Run(file, file.stat().st_size // 8) for file in files]
    return merge(runs, job.folder / "ids" / f"{name}-{source}", runner, f"Collecting {name} ids")


def nodes_file(job: Job, node_type: str, source: str) -> Path:
    """The map from a source's ids to nodes."""
    return job.folder / "nodes" / node_type / source


def write(job: Job, relation: str, draft: Draft, runner: Runner) -> None:
    """Store a relation, once both of its node types are numbered."""
    parts = []
    for source in job.sources:
        files = finished_files(job.folder / "links" / relation / source)
        step = min(len(files) // _FILES_PER_TASK + 1, _FILES_PER_TASK)
        starts = range(0, len(files), step)
        parts += [partial(_edges, job, relation, source, files[at : at + step]) for at in starts]
    head, tail = RELATIONS[relation]
    found = write_relation(draft, (head, relation, tail), parts, runner)
    with job.tally(relation) as counts:
        counts[f"relations/{relation}/duplicates"] = found.duplicates
        counts[f"relations/{relation}/edges"] = found.edges


def _edges(
    job: Job, relation: str, source: str, files: list[Path]
) -> Iterator[tuple[Array, Array]]:
    head, tail = (
        None if kind == "paper" else KeyMap.load(nodes_file(job, kind, source))
        for kind in RELATIONS[relation]
    )
    tables = (table for file in files for table in read_batches(file))
    for table in gathered(tables, job.sizes.held_bytes // 2):
        heads, tails = numbers(table, "head"), numbers(table, "tail")
        yield head[heads] if head else heads, tail[tails] if tail else tails
