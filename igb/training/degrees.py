"""GCN's normalisation, from the degrees of the whole graph and not of the sample."""

import numpy as np
import torch
from torch import Tensor

from igb.store import Dataset
from igb.store.schema import EdgeType
from igb.training.batch import Edges


def symmetric(
    ds: Dataset, node_ids: dict[str, Tensor], edge_type: EdgeType, edges: Edges
) -> Tensor:
    """Return 1 / sqrt(source's degree * target's degree) for each edge, self loops counted.

    Sampled neighbours are scaled up to stand for all of them, so a sum has the full graph's
    value on average, and exactly when every neighbour is taken.
    """
    source, name, target = edge_type
    reverse = next(n for s, n, t in ds.edge_types if (s, t) == (target, source) and _pair(n, name))
    loops = int(source == target)  # As the loaders add them.
    incoming = _degrees(ds, name, node_ids[target][: edges.num_targets])
    outgoing = _degrees(ds, reverse, node_ids[source][edges.sources])
    scale = (incoming / (edges.counts - loops).clamp(min=1))[edges.targets]
    if loops:
        scale[edges.sources == edges.targets] = 1
    return scale * ((incoming + loops)[edges.targets] * (outgoing + loops)).rsqrt()


def _pair(one: str, other: str) -> bool:
    return one.removeprefix("rev_") == other.removeprefix("rev_")


def _degrees(ds: Dataset, relation: str, ids: Tensor) -> Tensor:
    indptr, rows = ds.adjacency(relation, both_directions=True).indptr.mapped, ids.cpu().numpy()
    return torch.from_numpy((indptr[rows + 1] - indptr[rows]).astype(np.float32)).to(ids.device)
