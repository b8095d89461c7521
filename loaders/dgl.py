"""Batches for DGL."""

import os
from functools import cached_property
from typing import Any

import numpy as np

from igb.errors import needs_extra
from igb.loaders.loader import Loader, RawBatch
from igb.store.schema import Array

# Left unset, DGL announces its default on standard output and writes it to the home folder.
os.environ.setdefault("DGLBACKEND", "pytorch")

with needs_extra("dgl"):
    import dgl
    import torch
    from dgl import graph_index, heterograph_index
    from dgl.frame import Frame
    from dgl.heterograph import DGLBlock

__all__ = ["DataLoader"]

_FORMATS = ["coo", "csr", "csc"]


class DataLoader(Loader[tuple[Any, Any, list[Any]]]):
    """Yields `(input_nodes, output_nodes, blocks)`, as DGL's DataLoader with a NeighborSampler.

    The last fan-out applies to the seeds, and each hop draws afresh for every node so far.

        for _, _, blocks in DataLoader(ds, [15, 10], input_nodes=ds.split("train"), shuffle=True):
            out = model(blocks, blocks[0].srcdata["feat"])
    """

    rule = "dgl"

    def _assemble(self, raw: RawBatch) -> tuple[Any, Any, list[Any]]:
        blocks = self._blocks.build(raw, self._labels_of)
        if self.device.type != "cpu":
            blocks = [block.to(self.device) for block in blocks]
        names = self.topology.node_types
        inputs, outputs = (
            {names[kind]: torch.from_numpy(ids).to(self.device) for kind, ids in nodes}
            for nodes in (enumerate(raw.sample.nodes), raw.seeds.ids.items())
        )
        if self.dataset.is_heterogeneous:
            return inputs, outputs, blocks
        return inputs[names[0]], outputs[names[0]], blocks

    @cached_property
    def _blocks(self) -> "_BlockBuilder":
        return _BlockBuilder(self)


class _BlockBuilder:
    """Does what `dgl.create_block` does, less its scans and its new metagraph for each block.

    Those cost more than sampling does.
    """

    def __init__(self, loader: DataLoader) -> None:
        topology = self._topology = loader.topology
        # DGL numbers types in sorted order, and has fixed names for those of a homogeneous graph.
        self._kinds = sorted(range(len(topology.node_types)), key=topology.node_types.__getitem__)
        self._numbers = sorted(range(len(topology.edge_types)), key=topology.edge_types.__getitem__)
        self._node_names = [topology.node_types[kind] for kind in self._kinds]
        self._edge_names = [topology.edge_types[number][1] for number in self._numbers]
        if not loader.dataset.is_heterogeneous:
            self._node_names, self._edge_names = ["_N"], ["_E"]
        relations = [topology.relations[number] for number in self._numbers]
        self._metagraph = graph_index.from_coo(
            2 * len(self._kinds),
            [self._kinds.index(relation.source) for relation in relations],
            [self._kinds.index(relation.target) + len(self._kinds) for relation in relations],
            True,
        )
        self._counting = np.arange(0)

    def build(self, raw: RawBatch, labels_of: Any) -> list[Any]:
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

    def _relation_by_hop(self, raw: RawBatch, number: int) -> list[tuple[Any, Array]]:
        """Return each hop's bipartite graph and edge ids."""
        relation, edges = self._topology.relations[number], raw.sample.edges[number]
        sources, targets = (raw.sample.reached[k] for k in (relation.source, relation.target))
        start, offsets, found = 0, len(edges.ids), []
        for hop, count in enumerate(edges.per_hop):
            drawn = slice(start, start + count)
            indptr = edges.ends[offsets : offsets + targets[hop] + 1]
            csc = map(torch.from_numpy, (indptr, edges.ends[drawn], self._count_to(count)))
            graph = heterograph_index.create_unitgraph_from_csr(
                2, sources[hop + 1], targets[hop], *csc, _FORMATS, True
            )
            found.append((graph, edges.ids[drawn]))
            start, offsets = drawn.stop, offsets + len(indptr)
        return found

    def _count_to(self, count: int) -> Array:
        counting = self._counting
        if len(counting) < count:
            counting = self._counting = np.arange(2 * count)
        return counting[:count]


def _frame(columns: dict[str, Array]) -> Any:
    return Frame({name: torch.from_numpy(values) for name, values in columns.items()})
