"""Feature tiers: where rows wait, and how a batch's rows get from there into one array."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol, TypeAlias

from igb.loaders.gather import gather
from igb.loaders.meter import Meter
from igb.loaders.pool import BufferPool, NewPool
from igb.loaders.threads import Crew
from igb.store.schema import Array

# A batch's ids for each node type number. The sampler has checked them.
Nodes: TypeAlias = Sequence[Array]
# While one batch is handed over, the consumer's loop variable still holds the one before.
HELD_BY_CONSUMER = 2


class Fetcher(Protocol):
    """Serves one epoch's batches, in order, on one thread."""

    def look_ahead(self) -> int:
        """Return how many batches beyond the next one it would like to be told of."""
        ...

    def fetch_ahead(self) -> int:
        """Return how many fetched batches may wait for the consumer within the memory budget."""
        ...

    def fetch(self, nodes: Nodes, in_view: Sequence[Nodes]) -> dict[int, Array]:
        """Return new arrays with the rows of `nodes`, for each type that has features.

        `in_view` lists the batches, this one or later ones, that it has not yet been told of.
        """
        ...


class Tier(Protocol):
    """Holds one feature set for as long as a loader lives."""

    def open(self, crew: Crew, meter: Meter) -> AbstractContextManager[Fetcher]:
        """Begin an epoch."""
        ...


class HostTier:
    """Rows in addressable memory: `memory` holds a copy of them, and `mmap` a map of the files."""

    def __init__(
        self, tables: Mapping[int, Array], batch_budget: int, new_pool: NewPool = BufferPool
    ) -> None:
        self.tables = tables
        self.batch_budget = batch_budget
        self.pools = {kind: new_pool() for kind in tables}

    def open(self, crew: Crew, meter: Meter) -> AbstractContextManager[Fetcher]:
        return nullcontext(_HostFetcher(self, crew))


class _HostFetcher:
    def __init__(self, tier: HostTier, crew: Crew) -> None:
        self._tier, self._crew = tier, crew
        self._largest = 0

    def look_ahead(self) -> int:
        return 0

    def fetch_ahead(self) -> int:
        affordable = self._tier.batch_budget // self._largest if self._largest else 0
        return min(max(affordable - HELD_BY_CONSUMER, 0), 2)

    def fetch(self, nodes: Nodes, in_view: Sequence[Nodes]) -> dict[int, Array]:
        tables, pools = self._tier.tables, self._tier.pools
        rows = {
            kind: pools[kind].take((len(nodes[kind]), table.shape[1]), table.dtype)
            for kind, table in tables.items()
        }
        self._largest = max(self._largest, sum(out.nbytes for out in rows.values()))
        gather([(tables[kind], nodes[kind], out) for kind, out in rows.items()], self._crew)
        return rows
