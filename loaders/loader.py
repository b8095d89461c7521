"""What the PyG and DGL loaders share: all but the final shape of a batch."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, ClassVar, Generic, Literal, Self, TypeVar
from weakref import WeakSet

import numpy as np

from igb.errors import InputError
from igb.loaders.placement import place
from igb.loaders.sampler import Rule, Sample, Sampler
from igb.loaders.seeds import InputNodes, SeedBatch, Seeds, whole_number
from igb.loaders.threads import Crew, default_threads
from igb.loaders.topology import Fanouts, Topology, check_array, fanout_table
from igb.store import Dataset
from igb.store.array import StoredArray
from igb.store.schema import Array

if TYPE_CHECKING:
    import torch

B = TypeVar("B")
_FETCH_DEPTH = 2
# While one batch is handed over, the consumer's loop variable still holds the one before.
_HELD_BY_CONSUMER = 2


@dataclass
class RawBatch:
    """A batch before a framework's classes hold it. Node types go by number."""

    seeds: SeedBatch
    sample: Sample
    features: dict[int, Array] = field(default_factory=dict)


class Loader(ABC, Generic[B]):
    """Iterate over it for an epoch of batches. docs/loaders.md describes the arguments."""

    rule: ClassVar[Rule]

    def __init__(
        self,
        dataset: Dataset,
        num_neighbors: Fanouts,
        input_nodes: InputNodes = None,
        *,
        batch_size: int = 1024,
        shuffle: bool = False,
        drop_last: bool = False,
        seed: int = 0,
        task: str | int = "coarse",
        features: str | Literal[False] | None = None,
        self_loops: bool = False,
        placement: str = "auto",
        memory: str | int | None = None,
        device: "str | torch.device" = "cpu",
        num_workers: int = 0,
    ) -> None:
        if not isinstance(dataset, Dataset):
            raise InputError(
                f"A loader reads an igb dataset, not a {type(dataset).__name__}. "
                "Use igb.open, or igb.from_arrays for a graph of your own."
            )
        self.dataset = dataset
        self.device = _usable_device(device)
        self.threads = whole_number("num_workers", num_workers, 0) or default_threads()
        self.seeds = Seeds(input_nodes, dataset.num_nodes, batch_size, shuffle, drop_last, seed)
        self.batch_size = self.seeds.batch_size
        self.epoch = 0
        fanouts = fanout_table(num_neighbors, dataset.edge_types)
        if self.rule == "dgl":  # DGL lists layers, the first of which is the outermost hop.
            fanouts = fanouts[::-1].copy()

        labels, rows = _stored_labels(dataset, task), _stored_features(dataset, features)
        arrays = [array for csc in dataset.adjacencies() for array in (csc.indptr, csc.indices)]
        arrays += [*rows.values(), *filter(None, [labels])]
        self.placement = place(placement, memory, arrays)
        self.topology = Topology(dataset, self.placement.read)
        self.sampler = Sampler(self.topology, fanouts, self.rule, self_loops)
        self.tier = self.placement.tier(rows) if rows else None
        self._labels = None if labels is None else self.placement.read(labels)
        self._row_bytes = {kind: array.layout.row_bytes for kind, array in rows.items()}
        self._largest_batch = 0
        self._epochs: WeakSet[Generator[B, None, None]] = WeakSet()

    def __len__(self) -> int:
        return len(self.seeds)

    def __iter__(self) -> Iterator[B]:
        batches = self._run(self.epoch)
        self.epoch += 1
        self._epochs.add(batches)
        return batches

    def set_epoch(self, epoch: int) -> None:
        """Make the next iteration yield that epoch's batches."""
        self.epoch = whole_number("epoch", epoch, 0)

    def close(self) -> None:
        """End the threads of any iterator that is still held. Dropping an iterator does too."""
        for batches in list(self._epochs):
            batches.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @abstractmethod
    def _assemble(self, raw: RawBatch) -> B:
        """Return the batch as the framework's own loader would."""

    def _labels_of(self, node_type: str, ids: Array) -> Array | None:
        if self._labels is None or node_type != "paper":
            return None
        return self._labels.take(ids).astype(np.int64)

    def _run(self, epoch: int) -> Generator[B, None, None]:
        numbers, threads = range(len(self)), self.threads
        sample = partial(self._sample, epoch)
        with Crew(threads) as crew:
            if self.tier is None:
                yield from crew.ahead(
                    lambda number: self._assemble(sample(number)),
                    numbers,
                    threads,
                    lambda: 2 * threads,
                )
            else:
                samples = crew.ahead(sample, numbers, threads, lambda: threads)
                yield from crew.ahead(partial(self._fetch, crew), samples, 1, self._fetch_depth)

    def _sample(self, epoch: int, number: int) -> RawBatch:
        seeds = self.seeds.batch(epoch, number)
        sample = self.sampler.sample(seeds.ids, seeds.key)
        size = sum(len(sample.nodes[kind]) * width for kind, width in self._row_bytes.items())
        self._largest_batch = max(self._largest_batch, size, 1)
        return RawBatch(seeds, sample)

    def _fetch(self, crew: Crew, raw: RawBatch) -> B:
        assert self.tier is not None
        raw.features = self.tier.fetch(raw.sample.nodes, crew)
        return self._assemble(raw)

    def _fetch_depth(self) -> int:
        """Return how many batches' features the budget lets us hold ahead of the consumer."""
        if not self._largest_batch:
            return 0
        affordable = self.placement.batch_budget // self._largest_batch - _HELD_BY_CONSUMER
        return min(max(affordable, 0), _FETCH_DEPTH)


def _usable_device(device: "str | torch.device") -> "torch.device":
    import torch

    try:
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError, TypeError) as error:
        raise InputError(f"The device {device!r} cannot be used: {error}") from None
    return torch.device(device)


def _stored_labels(dataset: Dataset, task: str | int) -> StoredArray | None:
    if task == "coarse" and not dataset.manifest["labels"]:
        return None
    labels = dataset.stored_labels(task)
    check_array(labels, (dataset.num_nodes["paper"],), ["int32"])
    return labels


def _stored_features(dataset: Dataset, name: str | Literal[False] | None) -> dict[int, StoredArray]:
    if name is False or (name is None and not dataset.feature_sets):
        return {}
    found = {}
    for kind, (node_type, count) in enumerate(dataset.num_nodes.items()):
        if node_type in dataset.feature_types(name):
            features = dataset.features(node_type, name)
            check_array(features.stored, (count, features.shape[1]), ["float32"])
            found[kind] = features.stored
    return found
