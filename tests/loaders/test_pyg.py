import numpy as np
import pytest
import torch
from torch_geometric.data import Data, HeteroData
from torch_geometric.nn import GCNConv, HeteroConv, SAGEConv, to_hetero
from torch_geometric.utils import trim_to_layer

import igb
from igb.loaders.pyg import NeighborLoader


def brute_force(ds, seeds, hops):
    """PyG's rule with every neighbour: each hop's edges and new nodes, as sets."""
    edges = {t: ds.edges(t[1], both_directions=True).T.tolist() for t in ds.edge_types}
    seen = frontier = {("paper", int(seed)) for seed in seeds}
    for _ in range(hops):
        drawn = {(t, s, d) for t, pairs in edges.items() for s, d in pairs if (t[2], d) in frontier}
        frontier = {(t[0], s) for t, s, _ in drawn} - seen
        seen = seen | frontier
        yield drawn, frontier


def stores(batch, ds):
    if isinstance(batch, HeteroData):
        return {key: batch[key] for key in [*ds.num_nodes, *ds.edge_types]}
    return {"paper": batch, ds.edge_types[0]: batch}


def global_edges(parts, edge_type):
    source, target = parts[edge_type].edge_index
    return torch.stack([parts[edge_type[0]].n_id[source], parts[edge_type[2]].n_id[target]])


@pytest.mark.parametrize("hops", [1, 2, 3])
def test_every_neighbour_gives_the_brute_force_subgraph(graph, hops):
    for batch in NeighborLoader(graph, [-1] * hops, input_nodes=range(150, 165), batch_size=4):
        parts = stores(batch, graph)
        seeds = parts["paper"].n_id[: parts["paper"].batch_size]
        for hop, (edges, new_nodes) in enumerate(brute_force(graph, seeds, hops)):
            found = [
                (t, s, d)
                for t in graph.edge_types
                for s, d in global_edges(parts, t).T.split(parts[t].num_sampled_edges)[hop].tolist()
            ]
            assert sorted(found) == sorted(edges)
            reached = [
                (kind, node)
                for kind in graph.num_nodes
                for node in parts[kind].n_id.split(parts[kind].num_sampled_nodes)[hop + 1].tolist()
            ]
            assert sorted(reached) == sorted(new_nodes)


def test_batches_carry_the_right_rows_labels_and_edge_ids(graph):
    train = graph.split("train")
    seen = []
    for batch in NeighborLoader(graph, [3, 2], input_nodes=train, batch_size=50, shuffle=True):
        assert batch.validate(raise_on_error=False)
        assert isinstance(batch, HeteroData if graph.is_heterogeneous else Data)
        parts = stores(batch, graph)
        for number, kind in enumerate(graph.num_nodes):
            assert torch.equal(parts[kind].x[:, 0].long(), parts[kind].n_id)
            assert (parts[kind].x[:, 1] == number).all()
            assert hasattr(parts[kind], "batch_size") == (kind == "paper")
        for edge_type in graph.edge_types:
            stored = graph.edges(edge_type[1], both_directions=True)[
                :, parts[edge_type].e_id.numpy()
            ]
            assert np.array_equal(global_edges(parts, edge_type), stored)
            assert (parts[edge_type].edge_index[1].diff() >= 0).all()
        papers = parts["paper"]
        assert torch.equal(papers.y, papers.n_id % 7)
        assert np.array_equal(train[papers.input_id.numpy()], papers.n_id[: papers.batch_size])
        seen += papers.n_id[: papers.batch_size].tolist()
    assert sorted(seen) == train.tolist() != seen


def test_first_fanout_applies_to_the_seeds(papers):
    degree = np.diff(papers.adjacency(both_directions=True).indptr.read())
    batch = next(iter(NeighborLoader(papers, [5, 2], input_nodes=np.arange(40))))
    seeds, first, _ = batch.num_sampled_nodes
    drawn = np.bincount(batch.edge_index[1], minlength=seeds + first)
    limit = np.repeat([5, 2], [seeds, first])
    assert np.array_equal(drawn, np.minimum(degree[batch.n_id[: seeds + first]], limit))


def test_fanouts_by_relation(academic):
    fanouts = {edge_type: [0, 0] for edge_type in academic.edge_types}
    fanouts["author", "rev_written_by", "paper"] = [1, 0]
    fanouts["institute", "rev_affiliated_to", "author"] = [0, -1]
    batch = next(iter(NeighborLoader(academic, fanouts, input_nodes=("paper", None))))
    used = {t[1] for t in batch.edge_types if batch[t].num_edges}
    assert used == {"rev_written_by", "rev_affiliated_to"}
    assert batch["rev_written_by"].num_edges == len(set(academic.edges("written_by")[0]))


def test_trim_to_layer_leaves_the_seeds_output_unchanged(papers):
    torch.manual_seed(0)
    layers = [SAGEConv(16, 16) for _ in range(3)]
    batch = next(iter(NeighborLoader(papers, [4, 3, 2], batch_size=20)))
    full, x, edges = batch.x, batch.x, batch.edge_index
    for number, layer in enumerate(layers):
        counts = batch.num_sampled_nodes, batch.num_sampled_edges
        x, edges, _ = trim_to_layer(number, *counts, x, edges)
        x, full = layer(x, edges), layer(full, batch.edge_index)
    assert len(x) < len(full)
    torch.testing.assert_close(x[:20], full[:20])


def test_heterogeneous_trim_to_layer(academic):
    torch.manual_seed(0)
    layers = [HeteroConv({t: SAGEConv(16, 16) for t in academic.edge_types}) for _ in range(2)]
    batch = next(iter(NeighborLoader(academic, [3, 2], batch_size=20)))
    full, x, edges = batch.x_dict, batch.x_dict, batch.edge_index_dict
    for number, layer in enumerate(layers):
        counts = batch.num_sampled_nodes_dict, batch.num_sampled_edges_dict
        x, edges, _ = trim_to_layer(number, *counts, x, edges)
        x, full = layer(x, edges), layer(full, batch.edge_index_dict)
    torch.testing.assert_close(x["paper"][:20], full["paper"][:20])


class Sage(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = SAGEConv(16, 8), SAGEConv(8, 7)

    def forward(self, x, edge_index):
        return self.second(self.first(x, edge_index).relu(), edge_index)


def test_stock_model_on_full_neighbourhoods_equals_the_whole_graph(academic):
    torch.manual_seed(0)
    model = to_hetero(Sage(), (list(academic.num_nodes), academic.edge_types))
    x = {kind: torch.from_numpy(academic.features(kind)[:]) for kind in academic.num_nodes}
    edges = {t: torch.from_numpy(academic.edges(t[1], True)) for t in academic.edge_types}
    outputs = [
        model(batch.x_dict, batch.edge_index_dict)["paper"][: batch["paper"].batch_size]
        for batch in NeighborLoader(academic, [-1, -1], batch_size=128)
    ]
    torch.testing.assert_close(torch.cat(outputs), model(x, edges)["paper"], rtol=1e-4, atol=1e-3)


def test_a_plain_training_loop_learns_cora(real_data, tmp_path):
    cora = np.load(real_data / "cora.npz")
    splits = {part: cora[f"{part}_idx"] for part in ("train", "val", "test")}
    ds = igb.from_arrays(tmp_path / "cora", cora["edges"].T, cora["x"], cora["y"], splits)
    torch.manual_seed(0)
    first, second = GCNConv(1433, 16), GCNConv(16, 7)
    optimiser = torch.optim.Adam([*first.parameters(), *second.parameters()], 0.01)

    def predict(batch):
        out = second(first(batch.x, batch.edge_index).relu(), batch.edge_index)
        return out[: batch.batch_size], batch.y[: batch.batch_size]

    loader = NeighborLoader(ds, num_neighbors=[10, 10], input_nodes=ds.split("train"), shuffle=True)
    for _ in range(30):
        for batch in loader:
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(*predict(batch.to("cpu"))).backward()
            optimiser.step()
    out, truth = predict(next(iter(NeighborLoader(ds, [-1, -1], input_nodes=ds.split("test")))))
    assert (out.argmax(1) == truth).float().mean() > 0.75


def test_input_id_of_a_mask_is_the_node_id(papers):
    mask = torch.arange(500) % 3 == 1
    batch = next(iter(NeighborLoader(papers, [1], input_nodes=mask)))
    assert torch.equal(batch.input_id, mask.nonzero()[:, 0])


def test_repeated_seeds_each_get_a_row_and_their_neighbours(papers):
    batch = next(iter(NeighborLoader(papers, [-1], input_nodes=[7, 9, 7])))
    assert batch.n_id[:3].tolist() == [7, 9, 7]
    source, target = batch.edge_index
    assert source[target == 0].tolist() == source[target == 2].tolist() != []
