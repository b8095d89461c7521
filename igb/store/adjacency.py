"""A relation in compressed sparse columns."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from igb.store.array import StoredArray
from igb.store.schema import Array, EdgeType

_BLOCK_EDGES = 1 << 22


@dataclass(frozen=True)
class Adjacency:
    """The sources of target `t` are `indices[indptr[t]:indptr[t + 1]]`, in ascending order.

    An edge's id is its position in `indices`.
    """

    edge_type: EdgeType
    indptr: StoredArray
    indices: StoredArray

    @property
    def num_edges(self) -> int:
        return self.indices.shape[0]

    def pairs(self, edges: range) -> tuple[Array, Array]:
        """Return the sources and the targets of consecutive edges."""
        return self.indices.mapped[edges.start : edges.stop], _targets(self.indptr.mapped, edges)

    def blocks(self) -> Iterator[range]:
        """Cut the edge ids into ranges whose `pairs` take little memory."""
        for start in range(0, self.num_edges, _BLOCK_EDGES):
            yield range(start, min(start + _BLOCK_EDGES, self.num_edges))

    def read(self) -> Array:
        """Return every edge as a (2, E) array, sources first."""
        indptr, edges = self.indptr.load(), np.empty((2, self.num_edges), np.int64)
        edges[0] = self.indices.load()
        for block in self.blocks():
            edges[1, block.start : block.stop] = _targets(indptr, block)
        return edges


def _targets(indptr: Array, edges: range) -> Array:
    first = int(np.searchsorted(indptr, edges.start, "right")) - 1
    stop = max(int(np.searchsorted(indptr, edges.stop, "left")), first)
    degrees = np.diff(indptr[first : stop + 1].clip(edges.start, edges.stop))
    return np.repeat(np.arange(first, stop), degrees)
