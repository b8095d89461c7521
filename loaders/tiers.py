"""Feature tiers: where rows wait, and how a batch's rows get from there into one array."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from igb.loaders.gather import gather
from igb.loaders.pool import BufferPool
from igb.loaders.threads import Crew
from igb.store.schema import Array


class Tier(Protocol):
    """Serves one feature set. Node types go by number, and the sampler has checked the ids."""

    def fetch(self, nodes: Sequence[Array], crew: Crew) -> dict[int, Array]:
        """Return new arrays with the rows of `nodes`, for each type that has features."""
        ...


class HostTier:
    """Rows in addressable memory: `memory` holds a copy of them, and `mmap` a map of the files."""

    def __init__(self, tables: Mapping[int, Array]) -> None:
        self._tables = tables
        self._pools = {kind: BufferPool() for kind in tables}

    def fetch(self, nodes: Sequence[Array], crew: Crew) -> dict[int, Array]:
        rows = {
            kind: self._pools[kind].take((len(nodes[kind]), table.shape[1]), table.dtype)
            for kind, table in self._tables.items()
        }
        gather([(self._tables[kind], nodes[kind], out) for kind, out in rows.items()], crew)
        return rows
