"""Feature tiers: where rows wait, and how a batch's rows get from there into one array."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from igb.loaders.gather import gather
from igb.loaders.pool import BufferPool
from igb.loaders.threads import Crew
from igb.store.schema import Array

_LEAST_SHARE_BYTES = 1 << 20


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

        def copy_share(share: int, shares: int) -> None:
            for kind, out in rows.items():
                part = slice(len(out) * share // shares, len(out) * (share + 1) // shares)
                gather(self._tables[kind], nodes[kind][part], out[part])

        crew.share(copy_share, sum(out.nbytes for out in rows.values()) // _LEAST_SHARE_BYTES)
        return rows
