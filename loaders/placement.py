"""Decide where a loader keeps the topology and the features."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from igb.errors import InputError
from igb.loaders.memory import free_bytes, parse_size
from igb.loaders.tiers import HostTier, Tier
from igb.store.array import StoredArray
from igb.store.schema import Array

PLACEMENTS = ("auto", "memory", "mmap")
# Of the free memory, what a loader takes unless told. The rest is for the model and for others.
_DEFAULT_SHARE = 0.7


@dataclass(frozen=True)
class Placement:
    """The choice, why it was made, and the bytes left for batches in flight."""

    name: str
    reason: str
    batch_budget: int

    def read(self, array: StoredArray) -> Array:
        """Return an array's values, from memory or through a map."""
        return array.load() if self.name == "memory" else array.map(random_reads=True)

    def tier(self, features: Mapping[int, StoredArray]) -> Tier:
        """Return the tier that serves the features, given by node type number."""
        return HostTier({kind: self.read(array) for kind, array in features.items()})


def place(name: str, memory: str | int | None, arrays: Iterable[StoredArray]) -> Placement:
    """Resolve a loader's `placement` and `memory` arguments for the arrays it will read."""
    if name not in PLACEMENTS:
        raise InputError(f"placement is one of {', '.join(PLACEMENTS)}, not {name!r}.")
    arrays = list(arrays)
    size = sum(array.nbytes for array in arrays)
    room = free_bytes() + sum(array.nbytes for array in arrays if array.is_loaded)
    budget = int(room * _DEFAULT_SHARE) if memory is None else min(parse_size(memory), room)
    reason = "as asked"
    if name == "auto":
        name = "memory" if size <= budget * 0.8 else "mmap"
        reason = f"the data takes {_gib(size)} and the budget is {_gib(budget)}"
    if name == "memory" and size > room:
        raise InputError(
            f"placement 'memory' needs {_gib(size)}, and {_gib(room)} is free. Use 'auto'."
        )
    return Placement(name, reason, budget - (size if name == "memory" else 0))


def _gib(size: int) -> str:
    return f"{size / 2**30:.2f} GiB"
