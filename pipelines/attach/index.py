"""A map from ids to nodes, in parts on disk, so that no task builds more than one part."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from igb.pipelines.build.buckets import Buckets, numbers
from igb.pipelines.build.job import Job
from igb.pipelines.build.keys import KeyMap, mix
from igb.pipelines.runner import Runner
from igb.store.schema import Array

# A part of this many ids takes about 150 MB.
PART_IDS = 1 << 22


@dataclass(frozen=True)
class Index:
    """Tasks write `rows(ids, nodes)` to `pairs`. After `finish`, any task can look ids up."""

    pairs: Buckets

    @classmethod
    def plan(cls, job: Job, name: str, num_ids: int) -> "Index":
        by_part = replace(job, sizes=replace(job.sizes, bucket_nodes=1))
        return cls(Buckets(by_part, f"pairs/{name}", max(-(-num_ids // PART_IDS), 1)))

    def rows(self, ids: Array, nodes: Array) -> pa.Table:
        """Return pairs in the form that `pairs` takes."""
        order, parts = np.zeros(len(ids), np.int8), self._parts_of(ids).astype(np.uint32)
        return pa.table({"node": parts, "order": order, "id": ids, "row": nodes})

    def finish(self, description: str, runner: Runner) -> None:
        runner.map(description, self._save_part, range(self.pairs.num_nodes))

    def __getitem__(self, ids: Array) -> Array:
        """Return each id's node, or a negative number."""
        if len(self._maps) == 1:
            return self._maps[0][ids]
        parts, nodes = self._parts_of(ids), np.empty(len(ids), np.int64)
        bounds = np.bincount(parts, minlength=len(self._maps)).cumsum()[:-1]
        for part, rows in zip(self._maps, np.split(parts.argsort(), bounds), strict=True):
            nodes[rows] = part[ids[rows]]
        return nodes

    @cached_property
    def _maps(self) -> list[KeyMap]:
        return [KeyMap.load(self._file(part)) for part in range(self.pairs.num_nodes)]

    def _parts_of(self, ids: Array) -> Array:
        return mix(ids) % self.pairs.num_nodes

    def _save_part(self, part: int) -> None:
        table = self.pairs.read(range(part, part + 1), id=pa.int64(), row=pa.int64())
        KeyMap.of(numbers(table, "id"), numbers(table, "row")).save(self._file(part))

    def _file(self, part: int) -> Path:
        return self.pairs.job.folder / "indexes" / Path(self.pairs.name).name / str(part)
