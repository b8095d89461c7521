"""GraphSAGE, or R-SAGE, from DGL's stock layers."""

import torch
from dgl.nn import HeteroGraphConv, SAGEConv

from benchmarks.contenders.plain import CLASSES, DROPOUT, HIDDEN


class Sage(torch.nn.Module):
    def __init__(self, graph, hops):
        super().__init__()
        self.heterogeneous = graph.heterogeneous
        self.layers = torch.nn.ModuleList(
            HeteroGraphConv({name: SAGEConv(*widths, "mean") for _, name, _ in graph.csc})
            if graph.heterogeneous
            else SAGEConv(*widths, "mean")
            for widths in graph.layer_widths(hops)
        )
        self.head = torch.nn.Linear(HIDDEN, CLASSES)

    def forward(self, blocks, x):
        for layer, block in zip(self.layers, blocks, strict=True):
            x = layer(block, x)
            if self.heterogeneous:
                x = {kind: torch.dropout(rows.relu(), DROPOUT, True) for kind, rows in x.items()}
            elif block is not blocks[-1]:
                x = torch.dropout(x.relu(), DROPOUT, True)
        return self.head(x["paper"]) if self.heterogeneous else x
