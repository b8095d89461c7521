"""GCN, GraphSAGE and GAT, over citations alone or over every relation."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import cast

from torch import Tensor, nn

from igb.errors import InputError
from igb.store import Dataset
from igb.store.schema import EdgeType
from igb.training import degrees, framework
from igb.training.batch import Batch
from igb.training.layers import Weights, convolve, mean
from igb.training.ops import relu_dropout_
from igb.training.rows import Rows
from igb.training.settings import Settings


@dataclass(frozen=True)
class Architecture:
    """A model factory, and the batches that its models need."""

    build: Callable[[Dataset, Settings], nn.Module]
    """Makes a module that maps a `Batch` to a row of class scores for each seed."""
    relational: bool = False
    """Whether it reads every node type. If not, it gets `ds.homogeneous()`."""
    self_loops: bool = False
    """Whether each expanded paper gets a citation of itself."""
    reads_tables: bool = False
    """Whether it can read `Batch.tables` when `Batch.features` is empty, which saves a copy."""


class Network(nn.Module):
    """A layer for each hop, with ReLU and dropout between them.

    `layers[depth][relation]` is the framework's stock layer. A relational network sums each
    layer over the relations, and ends in a linear `head`.
    """

    def __init__(self, ds: Dataset, settings: Settings, kind: str, relational: bool) -> None:
        super().__init__()
        if kind == "gat" and settings.hidden % settings.heads:
            raise InputError(
                f"hidden ({settings.hidden}) is shared among the heads ({settings.heads}), so it "
                "must be a multiple of them. Change either."
            )
        width = ds.features(name=settings.features).shape[1]
        if bare := [
            kind for kind in ds.num_nodes if kind not in ds.feature_types(settings.features)
        ]:
            raise InputError(
                f"A relational model needs features for every node type, and {', '.join(bare)} "
                "has none. Add them, or use gcn, sage or gat."
            )
        self.ds, self.kind, self.dropout = ds, kind, settings.dropout
        stock = framework.load(settings.framework)
        self._weights = stock.weights
        self.edge_types = _edge_types_that_reach_papers(ds, len(settings.fanout))
        classes = len(ds.class_names(settings.classes))
        self.layers = nn.ModuleList()
        for depth, edge_types in enumerate(self.edge_types):
            inputs = settings.hidden if depth else width
            scores = depth == len(self.edge_types) - 1 and not relational
            shape = (inputs, classes, 1) if scores else (inputs, settings.hidden, settings.heads)
            self.layers.append(nn.ModuleList(stock.stock_layer(kind, *shape) for _ in edge_types))
        self.head = nn.Linear(settings.hidden, classes) if relational else None

    def forward(self, batch: Batch) -> Tensor:
        if len(batch.layers) != len(self.layers):
            raise InputError(
                f"The model has {len(self.layers)} layers but the batch has {len(batch.layers)} "
                "hops. Give the loader a fan-out for each layer."
            )
        x = {kind: Rows(rows) for kind, rows in batch.features.items()}
        x = x or {kind: Rows(table, batch.node_ids[kind]) for kind, table in batch.tables.items()}
        factors = (
            partial(degrees.symmetric, self.ds, batch.node_ids) if self.kind == "gcn" else mean
        )
        for depth, edges in enumerate(batch.layers):
            out = {
                target: convolve(weights, edges, x, factors)
                for target, weights in self._weights_by_target(depth).items()
            }
            if self.head is None and depth == len(self.layers) - 1:
                return out["paper"]
            rate = self.dropout if self.training else 0.0
            x = {kind: Rows(relu_dropout_(rows, rate)) for kind, rows in out.items()}
        assert self.head is not None
        return cast(Tensor, self.head(x["paper"].table))

    def _weights_by_target(self, depth: int) -> dict[str, dict[EdgeType, Weights]]:
        groups: dict[str, dict[EdgeType, Weights]] = {}
        for edge_type, layer in zip(
            self.edge_types[depth], self.layers[depth].children(), strict=True
        ):
            groups.setdefault(edge_type[2], {})[edge_type] = self._weights(layer)
        return groups


def _edge_types_that_reach_papers(ds: Dataset, depth: int) -> list[list[EdgeType]]:
    """Return each layer's relations, without those whose output no later layer would read."""
    layers: list[list[EdgeType]] = []
    wanted, edge_types = {"paper"}, ds.edge_types
    for _ in range(depth):
        layers.insert(0, [edge_type for edge_type in edge_types if edge_type[2] in wanted])
        wanted |= {source for source, _, _ in layers[0]}
    return layers


ARCHITECTURES = {
    prefix + kind: Architecture(
        partial(Network, kind=kind, relational=relational),
        relational,
        self_loops=kind != "sage",
        reads_tables=True,
    )
    for prefix, relational in (("", False), ("r", True))
    for kind in ("gcn", "sage", "gat")
}
