import numpy as np
import pytest
import torch
from torch_geometric.loader import NodeLoader
from torch_geometric.sampler import BaseSampler, HeteroSamplerOutput, SamplerOutput

from igb.errors import InputError
from igb.loaders.pyg import FeatureStore, GraphStore


def test_pyg_converts_the_graph_store_to_the_datasets_edges(graph):
    rows, columns, _ = GraphStore(graph).coo()
    for edge_type in graph.edge_types:
        pairs = (rows[edge_type], columns[edge_type]) if graph.is_heterogeneous else (rows, columns)
        assert np.array_equal(torch.stack(pairs), graph.edges(edge_type[1], both_directions=True))


class SeedsOnly(BaseSampler):
    sample_from_edges = None

    def __init__(self, ds):
        self.ds = ds

    def sample_from_nodes(self, index):
        none, metadata = torch.empty(0, dtype=torch.long), (index.input_id, None)
        if not self.ds.is_heterogeneous:
            return SamplerOutput(index.node, none, none, none, metadata=metadata)
        nodes = dict.fromkeys(self.ds.num_nodes, torch.tensor([2])) | {"paper": index.node}
        edges = dict.fromkeys(self.ds.edge_types, none)
        return HeteroSamplerOutput(nodes, edges, edges, edges, metadata=metadata)


def test_pygs_node_loader_fetches_from_the_stores(graph):
    seeds, stores = torch.tensor([9, 250, 4]), (FeatureStore(graph), GraphStore(graph))
    nodes = ("paper", seeds) if graph.is_heterogeneous else seeds
    batch = next(iter(NodeLoader(stores, SeedsOnly(graph), nodes, batch_size=3)))
    papers = batch["paper"] if graph.is_heterogeneous else batch
    assert papers.x[:, 0].tolist() == [9, 250, 4]
    assert torch.equal(papers.y, seeds % 7)


def test_the_feature_store_checks_ids_and_cannot_be_written(academic):
    store = FeatureStore(academic)
    assert store.get_tensor_size("author", "x") == (400, 16)
    assert store.get_tensor("paper", "y", slice(6, 9)).tolist() == [6, 0, 1]
    with pytest.raises(IndexError):
        store.get_tensor("paper", "y", torch.tensor([-1]))
    with pytest.raises(InputError, match="read-only"):
        store.put_tensor(torch.zeros(1), "paper", "x", 0)
