"""Build DGL's blocks on a batch's arrays, where they lie."""

from collections.abc import Callable
from typing import Any

import dgl
import numpy as np
import torch
from dgl import graph_index, heterograph_index
from dgl.frame import Frame
from dgl.heterograph import DGLBlock

from igb.loaders.batch import RawBatch, as_tensor
from igb.loaders.seeds import Values
from igb.loaders.topology import Topology

_FORMATS = ["coo", "csr", "csc"]


class BlockBuilder:
    """Does what `dgl.create_block` does, less its scans and its new metagraph for each block.

    Those cost more than sampling does.
    """

    def __init__(self, topology: Topology, is_heterogeneous: bool) -> None:
        self._topology = topology
        # DGL numbers types in sorted order, and has fixed names for those of a homogeneous graph.
        self._kinds = sorted(range(len(topology.node_types)), key=topology.node_types.__getitem__)
        self._numbers = sorted(range(len(topology.edge_types)), key=topology.edge_types.__getitem__)
        self._node_names = [topology.node_types[kind] for kind in self._kinds]
        self._edge_names = [topology.edge_types[number][1] for number in self._numbers]
        if not is_heterogeneous:
            self._node_names, self._edge_names = ["_N"], ["_E"]
        relations = [topology.relations[number] for number in self._numbers]
        self._metagraph = graph_index.from_coo(
            2 * len(self._kinds),
            [self._kinds.index(relation.source) for relation in relations],
            [self._kinds.index(relation.target) + len(self._kinds) for relation in relations],
            True,
        )
        self._counting = np.arange(0)

    def build(self, raw: RawBatch, labels_of: Callable[[str, Values], Values | None]) -> list[Any]:
        """Return a block for each hop, the outermost first."""
        sample, hops = raw.sample, len(raw.sample.reached[0]) - 1
        relations = [self._relation_by_hop(raw, number) for number in self._numbers]
        blocks = []
        for hop in reversed(range(hops)):
            sources, targets = (
                [{dgl.NID: sample.nodes[k][: sample.reached[k][side]]} for k in self._kinds]
                for side in (hop + 1, hop)
            )
            for kind, source, target in zip(self._kinds, sources, targets, strict=True):
                if hop == hops - 1 and kind in raw.features:
                    source["feat"] = raw.features[kind]
                node_type = self._topology.node_types[kind]
                if hop == 0 and (labels := labels_of(node_type, target[dgl.NID])) is not None:
                    target["label"] = labels
            counts = np.array([len(columns[dgl.NID]) for columns in sources + targets])
            graph = heterograph_index.create_heterograph_from_relations(
                self._metagraph,
                [relation[hop][0] for relation in relations],
                dgl.utils.toindex(counts),
            )
            node_frames = [_frame(columns) for columns in sources + targets]
            edge_frames = [_frame({dgl.EID: relation[hop][1]}) for relation in relations]
            names = (list(self._node_names), list(self._node_names))
            blocks.append(DGLBlock(graph, names, list(self._edge_names), node_frames, edge_frames))
        return blocks

    def _relation_by_hop(self, raw: RawBatch, number: int) -> list[tuple[Any, Values]]:
        """Return each hop's bipartite graph and edge ids."""
        relation, edges = self._topology.relations[number], raw.sample.edges[number]
        sources, targets = (raw.sample.reached[k] for k in (relation.source, relation.target))
        start, offsets, found = 0, len(edges.ids), []
        for hop, count in enumerate(edges.per_hop):
            drawn = slice(start, start + count)
            indptr = edges.ends[offsets : offsets + targets[hop] + 1]
            csc = map(as_tensor, (indptr, edges.ends[drawn], self._count_to(count, indptr)))
            graph = heterograph_index.create_unitgraph_from_csr(
                2, sources[hop + 1], targets[hop], *csc, _FORMATS, True
            )
            found.append((graph, edges.ids[drawn]))
            start, offsets = drawn.stop, offsets + len(indptr)
        return found

    def _count_to(self, count: int, beside: Values) -> Values:
        if not isinstance(beside, np.ndarray):
            return torch.arange(count, device=beside.device)
        counting = self._counting
        if len(counting) < count:
            counting = self._counting = np.arange(2 * count)
        return counting[:count]


def _frame(columns: dict[str, Values]) -> Any:
    return Frame({name: as_tensor(values) for name, values in columns.items()})
