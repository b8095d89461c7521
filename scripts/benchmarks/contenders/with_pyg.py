"""PyG with pyg-lib: presorted edges, no worker processes, trimmed layers, sparse adjacency."""

import torch
from torch_geometric.data import Data, HeteroData
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import SAGEConv
from torch_geometric.typing import WITH_PYG_LIB

from benchmarks.contenders.plain import CLASSES, DROPOUT, HIDDEN, PlainGraph, training_step

assert WITH_PYG_LIB


class Contender:
    def __init__(self, folder, features):
        self.graph = PlainGraph(folder, features)
        self.edges = {
            edge_type: torch.stack([indices, torch.repeat_interleave(indptr.diff())])
            for edge_type, (indptr, indices) in self.graph.csc.items()
        }

    def loader(self, case, seeds, with_features):
        graph, seeds = self.graph, torch.from_numpy(seeds)
        data = HeteroData() if graph.heterogeneous else Data()
        for kind, count in graph.nodes.items():
            self._store(data, kind).num_nodes = count
            if with_features:
                self._store(data, kind).x = graph.features[kind]
        for edge_type, edges in self.edges.items():
            self._store(data, edge_type).edge_index = edges
        self._store(data, "paper").y = graph.labels
        return NeighborLoader(
            data,
            case.fanout,
            input_nodes=("paper", seeds) if graph.heterogeneous else seeds,
            batch_size=case.batch_size,
            shuffle=True,
            is_sorted=True,
        )

    def rows(self, batch):
        return batch.num_nodes

    def training(self, case, seeds):
        graph, hops = self.graph, len(case.fanout)
        layers = torch.nn.ModuleList(
            torch.nn.ModuleDict({t[1]: SAGEConv(*widths) for t in graph.csc})
            for widths in graph.layer_widths(hops)
        )
        head = torch.nn.Linear(HIDDEN, CLASSES) if graph.heterogeneous else torch.nn.Identity()

        def forward(batch):
            parts = {key: self._store(batch, key) for key in [*graph.nodes, *graph.csc]}
            x = {kind: parts[kind].x for kind in graph.nodes}
            for depth, layer in zip(range(hops, 0, -1), layers, strict=True):
                out = {}
                for edge_type in graph.csc:
                    source, name, target = edge_type
                    # Trimmed further than trim_to_layer does: only rows that the next layer reads.
                    if targets := sum(parts[target].num_sampled_nodes[:depth]):
                        kept = sum(parts[edge_type].num_sampled_edges[:depth])
                        sources = x.get(source, x[target][:0])
                        edges = parts[edge_type].edge_index[:, :kept]
                        adjacency = _sparse(edges, targets, len(sources))
                        found = layer[name]((sources, x[target][:targets]), adjacency)
                        out[target] = out[target] + found if target in out else found
                if depth > 1 or graph.heterogeneous:
                    out = {k: torch.dropout(v.relu(), DROPOUT, True) for k, v in out.items()}
                x = out
            return head(x["paper"]), parts["paper"].y[: parts["paper"].batch_size]

        model = torch.nn.ModuleList([layers, head])
        return self.loader(case, seeds, True), training_step(model, forward)

    def _store(self, data, key):
        return data[key] if self.graph.heterogeneous else data


def _sparse(edges, targets, sources):
    offsets = torch._convert_indices_from_coo_to_csr(edges[1], targets)
    return torch.sparse_csr_tensor(
        offsets, edges[0], torch.ones(edges.shape[1]), (targets, sources)
    )
