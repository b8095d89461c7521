"""GCN, GraphSAGE and GAT, over citations alone or over every relation."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from torch import Tensor, nn

from igb.errors import InputError
from igb.store import Dataset
from igb.store.schema import EdgeType
from igb.training import degrees, framework
from igb.training.batch import Batch
from igb.training.layers import Weights, convolve, mean
from igb.training.ops import relu_dropout_
from igb.training.settings import Settings


@dataclass(frozen=True)
class Architecture:
    """A model factory, and the batches that its models need."""

    build: Callable[[Dataset, Settings], nn.Module]
    """Makes a module that maps a `Batch` to a row of class scores for each seed."""
    relational: bool = False
    """Whether it reads every node type. If not, it gets `ds.homogeneous()`."""
    self_loops: bool = False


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
        self.ds, self.kind, self.dropout = ds, kind, settings.dropout
        stock = framework.load(settings.framework)
        self._weights = stock.weights
        self.edge_types = _edge_types_that_reach_papers(ds, len(settings.fanout))
        classes = len(ds.class_names(settings.classes))
        self.layers = nn.ModuleList()
        for depth, edge_types in enumerate(self.edge_types):
            inputs = settings.hidden if depth else ds.features(name=settings.features).shape[1]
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
        x, rate = batch.features, self.dropout if self.training else 0.0
        gcn = partial(degrees.symmetric, self.ds, batch.node_ids)
        for depth, edges in enumerate(batch.layers):
            if depth:
                x = {kind: relu_dropout_(rows, rate) for kind, rows in x.items()}
            x = {
                target: convolve(weights, edges, x, gcn if self.kind == "gcn" else mean)
                for target, weights in self._weights_by_target(depth).items()
            }
        return x["paper"] if self.head is None else self.head(relu_dropout_(x["paper"], rate))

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
        partial(Network, kind=kind, relational=relational), relational, self_loops=kind != "sage"
    )
    for prefix, relational in (("", False), ("r", True))
    for kind in ("gcn", "sage", "gat")
}
