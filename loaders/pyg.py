"""Batches for PyTorch Geometric."""

from itertools import pairwise
from typing import Any

from igb.errors import needs_extra

with needs_extra("pyg"):
    from torch_geometric.data import Data, HeteroData

from igb.loaders.batch import RawBatch, as_tensor
from igb.loaders.loader import Loader
from igb.loaders.pyg_stores import FeatureStore, GraphStore
from igb.loaders.whole_pyg import to_pyg

__all__ = ["FeatureStore", "GraphStore", "NeighborLoader", "to_pyg"]


class NeighborLoader(Loader[Any]):
    """Yields `Data`, or `HeteroData` for several node types, as PyG's own NeighborLoader does.

    The first fan-out applies to the seeds, and each hop expands the nodes that the last one found.

        for batch in NeighborLoader(ds, [10, 15], input_nodes=ds.split("train"), shuffle=True):
            out = model(batch.x, batch.edge_index)[: batch.batch_size]
    """

    rule = "pyg"

    def _assemble(self, raw: RawBatch) -> Any:
        is_heterogeneous = self.data.is_heterogeneous
        batch = HeteroData() if is_heterogeneous else Data()
        for kind, node_type in enumerate(self.topology.node_types):
            nodes, reached = raw.sample.nodes[kind], raw.sample.reached[kind]
            arrays = {
                "x": raw.features.get(kind),
                "y": self._labels_of(raw, node_type, nodes),
                "n_id": nodes,
                "input_id": raw.seeds.positions.get(kind),
            }
            store = batch[node_type] if is_heterogeneous else batch
            for name, values in arrays.items():
                if values is not None:
                    store[name] = as_tensor(values).to(self.device)
            if kind not in raw.features:
                store["num_nodes"] = len(nodes)
            if kind in raw.seeds.ids:
                store["batch_size"] = reached[0]
            store["num_sampled_nodes"] = [stop - start for start, stop in pairwise([0, *reached])]
        for edge_type, edges in zip(self.topology.edge_types, raw.sample.edges, strict=True):
            store = batch[edge_type] if is_heterogeneous else batch
            store["edge_index"] = as_tensor(edges.ends.reshape(2, len(edges.ids))).to(self.device)
            store["e_id"] = as_tensor(edges.ids).to(self.device)
            store["num_sampled_edges"] = edges.per_hop
        return batch
