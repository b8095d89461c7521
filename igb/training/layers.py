"""Cheaper forms of the GCN, GraphSAGE and GAT layers, computed from a stock layer's weights.

A stock layer projects every sampled row, or copies one for each edge. These aggregate first
where that leaves fewer rows to project, and compute only the rows that the next layer reads.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from igb.store.schema import EdgeType
from igb.training.batch import Edges
from igb.training.ops import edge_softmax, weighted_sum


class Weights(NamedTuple):
    """Views of one stock layer's parameters. Matrices are (outputs, inputs)."""

    neighbours: Tensor
    bias: Tensor
    root: Tensor | None = None
    attention: tuple[Tensor, Tensor] | None = None
    """For sources and for targets, each (1, heads, outputs per head)."""


Coefficients = Callable[[EdgeType, Edges], Tensor]
"""Gives the factor of each edge's message."""


def mean(edge_type: EdgeType, edges: Edges) -> Tensor:
    """The coefficients that average each target's neighbours."""
    return edges.counts.reciprocal().index_select(0, edges.targets)


def convolve(
    weights: Mapping[EdgeType, Weights],
    layer: Mapping[EdgeType, Edges],
    x: Mapping[str, Tensor],
    coefficients: Coefficients = mean,
) -> Tensor:
    """Return the sum of one layer's outputs over relations that share a target type."""
    first = next(iter(weights))
    own = x[first[2]][: layer[first].num_targets]
    bias = _total([weight.bias for weight in weights.values()])
    # Every relation's root matrix meets the same rows, so one product serves them all.
    if roots := [weight.root for weight in weights.values() if weight.root is not None]:
        out = functional.linear(own, _total(roots), bias)
    else:
        out = bias.repeat(len(own), 1)
    for edge_type, weight in weights.items():
        edges, rows = layer[edge_type], x[edge_type[0]]
        if weight.attention is None:
            factors = coefficients(edge_type, edges)[:, None].to(rows.dtype)
            _add_messages(out, edges, factors, rows, weight.neighbours)
        else:
            out += _attend(edges, rows, own, weight.neighbours, *weight.attention)
    return out


def _add_messages(out: Tensor, edges: Edges, factors: Tensor, x: Tensor, matrix: Tensor) -> None:
    reading, targets = edges.without_empty_targets()
    if len(x) < len(targets):  # Many papers share a few journals or fields.
        out += weighted_sum(edges, factors, functional.linear(x, matrix)[:, None]).squeeze(1)
    elif len(targets) > 0.9 * len(out):
        out.addmm_(weighted_sum(edges, factors, x[:, None]).squeeze(1), matrix.T)
    else:
        sums = weighted_sum(reading, factors, x[:, None]).squeeze(1)
        out.index_add_(0, targets, functional.linear(sums, matrix))


def _attend(
    edges: Edges, x: Tensor, own: Tensor, matrix: Tensor, of_source: Tensor, of_target: Tensor
) -> Tensor:
    heads = matrix.view(*of_source.shape[1:], -1)
    used, sources = edges.without_unused_sources(len(x))
    if len(sources) < 0.8 * len(x):
        edges, x = used, x.index_select(0, sources)
    projected = functional.linear(x, matrix).unflatten(1, heads.shape[:2])
    # A target needs only its score, so the attention vector is folded into the matrix.
    target_scores = functional.linear(own, torch.einsum("hc,hci->hi", of_target[0], heads))
    source_scores = projected.flatten(1) @ torch.block_diag(*of_source[0]).T
    scores = source_scores.index_select(0, edges.sources)
    scores = scores + target_scores.index_select(0, edges.targets)
    shares = edge_softmax(edges, functional.leaky_relu(scores, 0.2))
    return weighted_sum(edges, shares, projected).flatten(1)


def _total(tensors: list[Tensor]) -> Tensor:
    return sum(tensors[1:], tensors[0])
