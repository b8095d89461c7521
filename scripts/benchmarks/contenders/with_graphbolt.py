"""GraphBolt: a fused CSC graph with int32 ids. Blocks are only made where a model needs them."""

import dgl
import dgl.graphbolt as gb
import torch

from benchmarks.contenders.dgl_model import Sage
from benchmarks.contenders.plain import PlainGraph, training_step


class Contender:
    def __init__(self, folder, features):
        graph = self.graph = PlainGraph(folder, features)
        edges = {t: ("csc", (*csc, torch.arange(len(csc[1])))) for t, csc in graph.csc.items()}
        whole = dgl.heterograph(edges, graph.nodes).int()
        self.whole = gb.from_dglgraph(whole, is_homogeneous=not graph.heterogeneous)
        if graph.heterogeneous:  # The types that GraphBolt's own preprocessing chooses.
            self.whole.node_type_offset = self.whole.node_type_offset.int()
            self.whole.type_per_edge = self.whole.type_per_edge.byte()
        self.store = gb.BasicFeatureStore(
            {
                ("node", kind if graph.heterogeneous else None, "feat"): gb.TorchBasedFeature(rows)
                for kind, rows in graph.features.items()
            }
        )

    def loader(self, case, seeds, with_features):
        seeds = torch.from_numpy(seeds)
        items = gb.ItemSet((seeds.int(), self.graph.labels[seeds]), names=("seeds", "labels"))
        keys = ["feat"]
        if self.graph.heterogeneous:
            items, keys = gb.ItemSetDict({"paper": items}), dict.fromkeys(self.graph.nodes, keys)
        pipe = gb.ItemSampler(items, batch_size=case.batch_size, shuffle=True)
        # One number would be shared by all relations; the other loaders draw that many from each.
        fanouts = [torch.full((len(self.graph.csc),), count) for count in case.fanout[::-1]]
        pipe = pipe.sample_neighbor(self.whole, fanouts)
        if with_features:
            pipe = pipe.fetch_feature(self.store, node_feature_keys=keys)
        return gb.DataLoader(pipe)

    def rows(self, batch):
        nodes = batch.input_nodes
        return sum(map(len, nodes.values())) if self.graph.heterogeneous else len(nodes)

    def training(self, case, seeds):
        model = Sage(self.graph, len(case.fanout))

        def forward(batch):
            if not self.graph.heterogeneous:
                return model(batch.blocks, batch.node_features["feat"]), batch.labels
            x = {kind: rows for (kind, _), rows in batch.node_features.items()}
            return model(batch.blocks, x), batch.labels["paper"]

        return self.loader(case, seeds, True), training_step(model, forward)
