"""Which rows are worth keeping on the GPU: those of the nodes with the most neighbours."""

from collections.abc import Iterator, Sequence

import numpy as np

from igb.loaders.topology import Topology
from igb.store.schema import Array

_TOP_DEGREE = 1 << 16  # Nodes above it count as equals.
_STEP = 1 << 22


def hottest(topology: Topology, kinds: Sequence[int], count: int) -> dict[int, Array]:
    """Return, by type and ascending, the `count` nodes of highest degree among these types.

    Two passes over the offsets find them, with no table of all nodes.
    """
    chosen = {kind: [np.empty(0, np.int64)] for kind in kinds}
    if count:
        tally = np.zeros(_TOP_DEGREE + 1, np.int64)
        for _, _, degrees in _degrees(topology, kinds):
            tally += np.bincount(degrees, minlength=len(tally))
        above = tally.sum() - tally.cumsum()
        least = int(np.argmax(above <= count))
        ties = count - above[least]
        for kind, ids, degrees in _degrees(topology, kinds):
            is_hot, tied = degrees > least, np.flatnonzero(degrees == least)[:ties]
            is_hot[tied] = True
            ties -= len(tied)
            chosen[kind].append(ids[is_hot])
    return {kind: np.concatenate(parts) for kind, parts in chosen.items()}


def _degrees(topology: Topology, kinds: Sequence[int]) -> Iterator[tuple[int, Array, Array]]:
    for kind in kinds:
        size = topology.num_nodes[topology.node_types[kind]]
        for start in range(0, size, _STEP):
            ids = np.arange(start, min(start + _STEP, size))
            yield kind, ids, topology.degrees(kind, ids).clip(0, _TOP_DEGREE)
