"""Turn a relation's edges into its stored CSC arrays, out of core."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np

from igb.errors import InputError
from igb.pipelines.runner import Runner
from igb.pipelines.sorting import Run, SortedKeys, merge
from igb.store import Draft
from igb.store.array_writer import ArrayWriter
from igb.store.manifest import CscRecord
from igb.store.schema import Array, EdgeType, check_name, id_dtype, node_ids

# Called on a worker; yields (sources, targets) in blocks of up to about ten million edges.
EdgePart: TypeAlias = Callable[[], Iterable[tuple[Array, Array]]]

_BOTH = ".both"
_SHIFT = 32
_BLOCK_TARGETS = 1 << 22


@dataclass(frozen=True)
class EdgeCounts:
    """What became of the rows given: `rows == self_loops + duplicates + edges`."""

    rows: int
    self_loops: int
    duplicates: int
    edges: int
    # For a relation within one node type: whether every edge also came reversed.
    symmetric: bool


@dataclass(frozen=True)
class _Runs:
    rows: int
    self_loops: int
    forward: Run
    reverse: Run


def write_relation(
    draft: Draft, edge_type: EdgeType, parts: Sequence[EdgePart], runner: Runner
) -> EdgeCounts:
    """Store the distinct pairs that `parts` yield, without self loops, and their mirror image.

    The stored bytes depend on the set of pairs alone, not on their order or their parts.
    """
    source, name, target = edge_type
    if check_name("relation", name).startswith("rev_"):
        raise InputError(f"Leave out {name!r}: reverse relations are added for you.")
    if name.endswith(_BOTH):
        raise InputError(f"Rename {name!r}: names that end in {_BOTH} are kept for stored views.")
    counts, folder = draft.manifest["nodes"], draft.scratch / "topology" / name
    sort_part = partial(_sort_part, edge_type, counts[source], counts[target], folder)
    sorted_parts = runner.map(f"Sorting {name}", sort_part, enumerate(parts))
    blocks = [runs for part in sorted_parts for runs in part]

    merging = f"Merging {name}"
    forward = merge([runs.forward for runs in blocks], folder / "forward", runner, merging)
    mirror_runs = [runs.reverse for runs in blocks] + list(forward.runs if source == target else [])
    mirrored = merge(mirror_runs, folder / "mirrored", runner, f"Mirroring {name}")

    symmetric = source == target and len(mirrored) == len(forward)
    views = [_View(draft, name, forward, counts[source], counts[target])]
    if not symmetric:
        mirror_name = name + _BOTH if source == target else f"rev_{name}"
        views.append(_View(draft, mirror_name, mirrored, counts[target], counts[source]))
    runner.map(f"Writing {name}", _call, [task for view in views for task in view.tasks()])
    records = [view.finish(draft) for view in views]
    draft.manifest["relations"][name] = {
        "source": source,
        "target": target,
        "forward": records[0],
        "mirrored": records[-1],
    }
    shutil.rmtree(folder, ignore_errors=True)
    rows, loops = sum(runs.rows for runs in blocks), sum(runs.self_loops for runs in blocks)
    return EdgeCounts(rows, loops, rows - loops - len(forward), len(forward), symmetric)


def _sort_part(
    edge_type: EdgeType, num_sources: int, num_targets: int, folder: Path, job: tuple[int, EdgePart]
) -> list[_Runs]:
    (source, name, target), (number, part), found = edge_type, job, []
    for block, (given_sources, given_targets) in enumerate(part()):
        sources = node_ids(given_sources, num_sources, f"The sources of {name}")
        targets = node_ids(given_targets, num_targets, f"The targets of {name}")
        rows = len(sources)
        if source == target and not (keep := sources != targets).all():
            sources, targets = sources[keep], targets[keep]
        forward = Run.write(folder / f"forward-{number}-{block}", _pack(targets, sources))
        reverse = Run.write(folder / f"reverse-{number}-{block}", _pack(sources, targets))
        found.append(_Runs(rows, rows - len(sources), forward, reverse))
    return found


def _pack(high: Array, low: Array) -> Array:
    keys = high << _SHIFT
    keys |= low
    return keys.view(np.uint64)


def _call(task: Callable[[], None]) -> None:
    task()


class _View:
    """The two arrays of one direction, and the tasks that fill them."""

    def __init__(
        self, draft: Draft, name: str, keys: SortedKeys, num_sources: int, num_targets: int
    ) -> None:
        self.keys = keys
        self.indptr = draft.array(f"edges/{name}/indptr", (num_targets + 1,), np.int64)
        self.indices = draft.array(f"edges/{name}/indices", (len(keys),), id_dtype(num_sources))

    def tasks(self) -> Iterator[Callable[[], None]]:
        for writer, write in ((self.indptr, _write_offsets), (self.indices, _write_sources)):
            for shard in writer.missing_shards():
                yield partial(write, self.keys, writer, shard)

    def finish(self, draft: Draft) -> CscRecord:
        draft.add(self.indptr)
        draft.add(self.indices)
        return {"indptr": self.indptr.path, "indices": self.indices.path}


def _write_sources(keys: SortedKeys, writer: ArrayWriter, shard: int) -> None:
    blocks = keys.blocks(writer.layout.rows(shard))
    writer.write_shard(shard, (block.astype(np.uint32) for block in blocks))


def _write_offsets(keys: SortedKeys, writer: ArrayWriter, shard: int) -> None:
    rows = writer.layout.rows(shard)
    ranges = (rows[at : at + _BLOCK_TARGETS] for at in range(0, len(rows), _BLOCK_TARGETS))
    writer.write_shard(shard, (_offsets(keys, targets) for targets in ranges))


def _offsets(keys: SortedKeys, targets: range) -> Array:
    first = keys.count_below(targets.start << _SHIFT)
    offsets = np.zeros(len(targets), np.int64)
    for block in keys.blocks(range(first, keys.count_below(targets[-1] << _SHIFT))):
        local = (block >> np.uint64(_SHIFT)).view(np.int64)
        local -= targets.start - 1
        offsets += np.bincount(local, minlength=len(targets))
    offsets[0] = first
    return offsets.cumsum()
