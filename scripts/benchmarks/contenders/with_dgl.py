"""DGL's DataLoader: a CSC graph, the fused sampler, prefetched features, no worker processes."""

import dgl
import torch

from benchmarks.contenders.dgl_model import Sage
from benchmarks.contenders.plain import PlainGraph, training_step


class Contender:
    def __init__(self, folder, features):
        graph = self.graph = PlainGraph(folder, features)
        edges = {t: ("csc", (*csc, torch.arange(len(csc[1])))) for t, csc in graph.csc.items()}
        self.whole = dgl.heterograph(edges, graph.nodes).formats("csc")
        for kind, rows in graph.features.items():
            self.whole.nodes[kind].data["feat"] = rows
        self.whole.nodes["paper"].data["label"] = graph.labels

    def loader(self, case, seeds, with_features):
        seeds, wanted = torch.from_numpy(seeds), ["feat"] if with_features else []
        labels = ["label"]
        if self.graph.heterogeneous:
            seeds, labels = {"paper": seeds}, {"paper": labels}
            wanted = dict.fromkeys(self.graph.nodes, wanted)
        sampler = dgl.dataloading.NeighborSampler(
            case.fanout[::-1], prefetch_node_feats=wanted, prefetch_labels=labels
        )
        return dgl.dataloading.DataLoader(
            self.whole, seeds, sampler, batch_size=case.batch_size, shuffle=True
        )

    def rows(self, batch):
        return batch[2][0].num_src_nodes()

    def training(self, case, seeds):
        model = Sage(self.graph, len(case.fanout))

        def forward(batch):
            blocks = batch[2]
            labels = blocks[-1].dstnodes["paper"].data["label"]
            return model(blocks, blocks[0].srcdata["feat"]), labels

        return self.loader(case, seeds, True), training_step(model, forward)
