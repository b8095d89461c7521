"""Decide where a loader keeps the topology, the labels and the features."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakValueDictionary

from igb import progress
from igb.errors import InputError
from igb.loaders.disk.tier import DiskTier
from igb.loaders.memory import free_bytes, parse_size
from igb.loaders.needs import Needs
from igb.loaders.tiers import HostTier, Tier
from igb.loaders.topology import Topology
from igb.store.array import StoredArray
from igb.store.schema import Array

PLACEMENTS = ("auto", "memory", "mmap", "disk")
# Of the free memory, what loaders take unless told. The rest is for the model and for others.
_DEFAULT_SHARE = 0.7
# Of a budget, the most that data may take if it is all to be in memory. The rest is for batches.
_DATA_SHARE = 0.8
# Under `disk`, the most that the topology may take. Each of its bytes saves more than a cached one.
_TOPOLOGY_SHARE = 0.5


@dataclass(frozen=True)
class Placement:
    """A loader's data, in place. Loaders with the same data and arguments share one."""

    name: str
    reason: str
    budget: int
    topology: Topology
    labels: Array | None
    tier: Tier | None


# So that training and validation loaders keep one cache, and stay within one budget together.
_placed: WeakValueDictionary[object, Placement] = WeakValueDictionary()


def place(needs: Needs, name: str, memory: str | int | None) -> Placement:
    """Resolve a loader's `placement` and `memory` arguments, and put its data there."""
    if name not in PLACEMENTS:
        raise InputError(f"placement is one of {', '.join(PLACEMENTS)}, not {name!r}.")
    limit = None if memory is None else parse_size(memory)
    contents = tuple((array.folder, array.record["checksum"]) for array in needs.arrays)
    key = (os.getpid(), name, limit, contents, *needs.dataset.num_nodes.items())
    if (placement := _placed.get(key)) is None:
        placement = _placed[key] = _place(needs, name, limit)
    return placement


def _place(needs: Needs, name: str, limit: int | None) -> Placement:
    size = _size(needs.arrays)
    # torchrun's processes on one machine all look at the same free memory at the same moment.
    room = free_bytes() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    room += _size([array for array in needs.arrays if array.is_loaded])
    budget = int(room * _DEFAULT_SHARE) if limit is None else min(limit, int(room * 0.9))
    reason = "as asked"
    if name == "auto":
        name = "memory" if size <= budget * _DATA_SHARE else "disk"
        fit = "fits in" if name == "memory" else "is too much for"
        reason = f"{_spoken(size)} of data {fit} the memory budget of {_spoken(budget)}"
        progress.say(f"Placement: {name}, since {reason}.")
    if name == "memory" and size > room:
        raise InputError(
            f"placement 'memory' needs {_spoken(size)}, and {_spoken(room)} is free. Use 'auto'."
        )
    resident = {"memory": needs.arrays, "mmap": []}.get(name)
    if resident is None:
        resident = _smallest_within(needs.graph, int(budget * _TOPOLOGY_SHARE))

    def read(array: StoredArray) -> Array:
        return array.load() if array in resident else array.map(random_reads=True)

    topology, left = Topology(needs.dataset, read), budget - _size(resident)
    tier: Tier | None = None
    if needs.features and name == "disk":
        tier = DiskTier(needs.features, topology, left)
    elif needs.features:
        tier = HostTier({kind: read(array) for kind, array in needs.features.items()}, left)
    labels = None if needs.labels is None else read(needs.labels)
    return Placement(name, reason, budget, topology, labels, tier)


def _smallest_within(arrays: Sequence[StoredArray], budget: int) -> list[StoredArray]:
    chosen = sorted(arrays, key=lambda array: array.nbytes)
    while chosen and _size(chosen) > budget:
        chosen.pop()
    return chosen


def _size(arrays: Sequence[StoredArray]) -> int:
    return sum(array.nbytes for array in arrays)


def _spoken(size: int) -> str:
    return f"{size / 2**30:.1f} GiB" if size >= 2**30 else f"{size / 2**20:.1f} MiB"
