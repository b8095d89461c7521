import pickle

import numpy as np
import pytest
import torch

from igb.loaders.dgl import DataLoader

# After our import, which chooses the backend.
import dgl  # isort: skip


def whole_graph(ds):
    edges = {t: tuple(torch.from_numpy(ds.edges(t[1], True))) for t in ds.edge_types}
    if ds.is_heterogeneous:
        return dgl.heterograph(edges, ds.num_nodes)
    return dgl.graph(edges["paper", "cites", "paper"], num_nodes=ds.num_nodes["paper"])


def global_edges(block, edge_type):
    source, target = block.edges(etype=edge_type)
    columns = (
        block.srcnodes[edge_type[0]].data[dgl.NID][source],
        block.dstnodes[edge_type[2]].data[dgl.NID][target],
        block.edges[edge_type].data[dgl.EID],
    )
    return sorted(torch.stack(columns, 1).tolist())


@pytest.mark.parametrize("hops", [1, 2, 3])
def test_every_neighbour_gives_the_blocks_of_dgls_own_sampler(graph, hops):
    whole, sampler = whole_graph(graph), dgl.dataloading.NeighborSampler([-1] * hops)
    loader = DataLoader(graph, [-1] * hops, input_nodes=range(150, 165), batch_size=4)
    for inputs, outputs, blocks in loader:
        their_inputs, _, theirs = sampler.sample_blocks(whole, outputs)
        assert type(inputs) is type(their_inputs)
        for ours, expected in zip(blocks, theirs, strict=True):
            assert ours.is_block
            assert (ours.srctypes, ours.dsttypes) == (expected.srctypes, expected.dsttypes)
            assert ours.canonical_etypes == expected.canonical_etypes
            for edge_type in ours.canonical_etypes:
                assert global_edges(ours, edge_type) == global_edges(expected, edge_type)
            for kind in ours.srctypes:
                sources, targets = (s[kind].data[dgl.NID] for s in (ours.srcnodes, ours.dstnodes))
                assert sorted(sources.tolist()) == sorted(expected.srcnodes[kind].data[dgl.NID])
                assert torch.equal(sources[: len(targets)], targets)


def test_last_fanout_applies_to_the_seeds_and_every_node_is_drawn_afresh(papers):
    degree = whole_graph(papers).in_degrees()
    inputs, outputs, blocks = next(iter(DataLoader(papers, [2, 5], input_nodes=np.arange(40))))
    for block, fanout in zip(blocks, [2, 5], strict=True):
        assert torch.equal(block.in_degrees(), degree[block.dstdata[dgl.NID]].clamp(max=fanout))
    assert torch.equal(blocks[0].dstdata[dgl.NID], blocks[1].srcdata[dgl.NID])
    assert torch.equal(blocks[0].srcdata["feat"][:, 0].long(), inputs)
    assert torch.equal(blocks[-1].dstdata["label"], outputs % 7)


def test_heterogeneous_blocks_carry_rows_by_type(academic):
    names = [name for _, name, _ in academic.edge_types]
    fanouts = [dict.fromkeys(names, 2), dict.fromkeys(names, 3) | {"cites": 0}]
    seeds = {"paper": torch.arange(9), "author": [4, 5]}
    inputs, outputs, blocks = next(iter(DataLoader(academic, fanouts, input_nodes=seeds)))
    assert {kind: ids.tolist() for kind, ids in outputs.items()} == {
        "paper": list(range(9)),
        "author": [4, 5],
    }
    assert blocks[1].num_edges("cites") == 0 < blocks[0].num_edges("cites")
    for number, kind in enumerate(academic.num_nodes):
        rows = blocks[0].srcdata["feat"][kind]
        assert torch.equal(rows[:, 0].long(), inputs[kind])
        assert (rows[:, 1] == number).all()
    assert torch.equal(blocks[-1].dstdata["label"]["paper"], outputs["paper"] % 7)


@pytest.mark.parametrize(
    "make_layer",
    [
        lambda: dgl.nn.SAGEConv(16, 16, "mean"),
        lambda: dgl.nn.GraphConv(16, 16, norm="right"),
        lambda: dgl.nn.GATConv(16, 16, 1),
    ],
)
def test_stock_layers_give_the_whole_graphs_outputs_and_gradients(papers, make_layer):
    torch.manual_seed(0)
    layers = torch.nn.ModuleList([make_layer(), make_layer()])

    def run(graphs, x):
        for layer, block in zip(layers, graphs, strict=True):
            x = layer(block, x).flatten(1)
        return x

    whole = dgl.add_self_loop(whole_graph(papers))
    expected = run([whole, whole], torch.from_numpy(papers.features()[:]) / 500)
    loader = DataLoader(papers, [-1, -1], batch_size=200, self_loops=True)
    found = torch.cat([run(blocks, blocks[0].srcdata["feat"] / 500) for *_, blocks in loader])
    torch.testing.assert_close(found, expected)
    gradients = [torch.autograd.grad(out.mean(), layers.parameters()) for out in (found, expected)]
    torch.testing.assert_close(*gradients)


def test_self_loops_have_the_ids_that_add_self_loop_gives(papers):
    whole = dgl.add_self_loop(whole_graph(papers))
    *_, (block,) = next(iter(DataLoader(papers, [2], self_loops=True)))
    source, target, ids = torch.tensor(global_edges(block, block.canonical_etypes[0])).T
    assert (source == target).sum() == 500
    assert torch.equal(torch.stack(whole.find_edges(ids)), torch.stack([source, target]))


def test_stock_heterogeneous_layers_give_the_whole_graphs_outputs(academic):
    torch.manual_seed(0)
    layer = dgl.nn.HeteroGraphConv(
        {name: dgl.nn.SAGEConv(16, 16, "mean") for _, name, _ in academic.edge_types}
    )
    whole = whole_graph(academic)
    x = {kind: torch.from_numpy(academic.features(kind)[:]) / 400 for kind in academic.num_nodes}
    *_, blocks = next(iter(DataLoader(academic, [-1, -1])))
    blocks = pickle.loads(pickle.dumps(blocks))
    rows = {kind: values / 400 for kind, values in blocks[0].srcdata["feat"].items()}
    found = layer(blocks[1], layer(blocks[0], rows))["paper"]
    torch.testing.assert_close(found, layer(whole, layer(whole, x))["paper"], rtol=1e-4, atol=1e-4)
