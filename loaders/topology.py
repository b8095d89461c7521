"""A dataset's relations as plain arrays, and the fan-out for each."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from igb.errors import InputError, NotInDatasetError
from igb.store import Dataset
from igb.store.adjacency import Adjacency
from igb.store.array import StoredArray
from igb.store.schema import Array, EdgeType

_ByRelation: TypeAlias = Mapping[str, Any] | Mapping[EdgeType, Any]
Fanouts: TypeAlias = Sequence[int] | Sequence[_ByRelation] | _ByRelation
MAX_HOPS = 1000


@dataclass(frozen=True)
class Relation:
    stored: Adjacency
    source: int
    target: int
    indptr: Array
    indices: Array


class Topology:
    """What loaders see of a dataset. Node types and relations are numbered in stored order."""

    def __init__(self, dataset: Dataset, read: Callable[[StoredArray], Array]) -> None:
        self.num_nodes = dataset.num_nodes
        self.node_types = list(self.num_nodes)
        self.edge_types = dataset.edge_types
        self.relations = []
        for stored in dataset.adjacencies():
            source, _, target = stored.edge_type
            ends = self.node_types.index(source), self.node_types.index(target)
            self.relations.append(
                Relation(stored, *ends, read(stored.indptr), read(stored.indices))
            )

    def degrees(self, kind: int, ids: Array) -> Array:
        """Return the number of neighbours, over all relations, of nodes of one type."""
        degrees = np.zeros(len(ids), np.int64)
        for relation in self.relations:
            if relation.target == kind:
                degrees += relation.indptr.take(ids + 1) - relation.indptr.take(ids)
        return degrees


def fanout_table(fanouts: Fanouts, edge_types: Sequence[EdgeType]) -> Array:
    """Return fanouts[hop, relation] from a list, PyG's dict of lists, or DGL's list of dicts."""
    if isinstance(fanouts, Mapping):
        columns = _for_each_relation(fanouts, edge_types)
        if not all(np.ndim(column) == 1 and len(column) == len(columns[0]) for column in columns):
            raise InputError("Give every relation a list of fan-outs, with one for each hop.")
        hops: Any = list(zip(*columns, strict=True))
    elif np.ndim(fanouts) == 1:  # type: ignore[arg-type]
        hops = [
            _for_each_relation(hop, edge_types)
            if isinstance(hop, Mapping)
            else [hop] * len(edge_types)
            for hop in (fanouts.tolist() if hasattr(fanouts, "tolist") else fanouts)
        ]
    else:
        raise InputError(f"Give a fan-out for each hop, such as [10, 15], not {fanouts!r}.")
    if len(hops) > MAX_HOPS:
        raise InputError(f"{len(hops)} hops were asked for, and the limit is {MAX_HOPS}.")
    for value in (value for hop in hops for value in hop):
        if not isinstance(value, Integral) or not -1 <= int(value) < 2**63:
            raise InputError(f"A fan-out is a count, or -1 for all neighbours, not {value!r}.")
    return np.array(hops, np.int64).reshape(len(hops), len(edge_types))


def _for_each_relation(given: Mapping[Any, Any], edge_types: Sequence[EdgeType]) -> list[Any]:
    names = [name for _, name, _ in edge_types]
    values = {key[1] if key in edge_types else key: value for key, value in given.items()}
    for name in values:
        if name not in names:
            raise NotInDatasetError.among("relation", name, map(str, edge_types))
    if missing := [name for name in names if name not in values]:
        raise InputError(f"No fan-out was given for {', '.join(missing)}. Use 0 to leave one out.")
    return [values[name] for name in names]
