"""DGL's loader, blocks and layers, as `framework.Framework` describes them."""

from collections.abc import Sequence
from typing import Any, cast

from torch import nn

from igb.loaders.dgl_backend import needs_dgl
from igb.store import Dataset
from igb.store.schema import EdgeType
from igb.training.batch import Batch, Edges
from igb.training.layers import Weights

with needs_dgl():
    from dgl.nn import GATConv, GraphConv, SAGEConv

    from igb.loaders.dgl import DataLoader


def loader(ds: Dataset, fanout: Sequence[int], **options: Any) -> Any:
    return DataLoader(ds, list(reversed(fanout)), **options)


def unpack(native: Any, edge_types: Sequence[EdgeType]) -> Batch:
    input_nodes, _, blocks = native
    features, labels = blocks[0].srcdata.get("feat", {}), blocks[-1].dstdata["label"]
    typed = isinstance(input_nodes, dict)

    def edges(block: Any, edge_type: EdgeType) -> Edges:
        indptr, sources, _ = block.adj_tensors("csc", edge_type if typed else None)
        return Edges(indptr.long(), sources.long())

    return Batch(
        features=_by_type(features),
        node_ids=_by_type(input_nodes),
        layers=[{kind: edges(block, kind) for kind in edge_types} for block in blocks],
        labels=_by_type(labels)["paper"],
        native=native,
    )


def stock_layer(kind: str, inputs: int, outputs: int, heads: int) -> nn.Module:
    if kind == "gcn":
        return cast(nn.Module, GraphConv(inputs, outputs, "none", allow_zero_in_degree=True))
    if kind == "gat":
        return cast(nn.Module, GATConv(inputs, outputs // heads, heads, allow_zero_in_degree=True))
    return cast(nn.Module, SAGEConv(inputs, outputs, "mean"))


def weights(layer: Any) -> Weights:
    if isinstance(layer, GraphConv):
        return Weights(layer.weight.T, layer.bias)
    if isinstance(layer, GATConv):
        return Weights(layer.fc.weight, layer.bias, attention=(layer.attn_l, layer.attn_r))
    return Weights(layer.fc_neigh.weight, layer.fc_self.bias, root=layer.fc_self.weight)


def _by_type(values: Any) -> dict[str, Any]:
    return values if isinstance(values, dict) else {"paper": values}
