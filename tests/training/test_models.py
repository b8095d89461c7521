"""Each model on sampled batches, against its own stock layers run on the whole graph."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from igb.errors import InputError
from igb.training import Settings, Trainer, ops
from igb.training.settings import FRAMEWORKS, MODELS


def stock_pyg(layer, edges, weights, sources, targets):
    if weights is None:
        return layer((sources, targets), edges)
    # GCNConv takes no bipartite graph, so the sources follow the targets in one.
    edges = edges + torch.tensor([[len(targets)], [0]])
    return layer(torch.cat([targets, sources]), edges, weights)[: len(targets)]


def stock_dgl(layer, edges, weights, sources, targets):
    import dgl

    graph = dgl.heterograph({("u", "e", "v"): tuple(edges)}, {"u": len(sources), "v": len(targets)})
    return layer(graph, (sources, targets), edge_weight=weights).flatten(1)


def whole_graph_scores(trainer):
    from torch_geometric.utils import add_self_loops, degree

    ds, model, name = trainer.ds, trainer.model, trainer.settings.model
    stock = stock_pyg if trainer.settings.framework == "pyg" else stock_dgl
    x = {kind: torch.tensor(ds.features(kind)[:]) for kind in ds.num_nodes}
    for depth, (edge_types, layers) in enumerate(zip(model.edge_types, model.layers, strict=True)):
        x, out = {kind: rows.relu() if depth else rows for kind, rows in x.items()}, {}
        for (source, relation, target), layer in zip(edge_types, layers, strict=True):
            edges, weights = torch.tensor(ds.edges(relation, both_directions=True)), None
            if relation == "cites" and "sage" not in name:
                edges, _ = add_self_loops(edges, num_nodes=len(x["paper"]))
            if "gcn" in name:
                weights = (degree(edges[0])[edges[0]] * degree(edges[1])[edges[1]]).rsqrt()
            out[target] = out.get(target, 0) + stock(layer, edges, weights, x[source], x[target])
        x = out
    return model.head(x["paper"].relu()) if name.startswith("r") else x["paper"]


def assert_equal_to_stock(ds, seeds, **settings):
    trainer = Trainer(ds, Settings(hidden=8, heads=2, dropout=0, **settings))
    parameters = list(trainer.model.parameters())
    for parameter in parameters:  # Biases start at zero, which would hide a lost one.
        parameter.data += 0.1 * torch.randn_like(parameter)
    batches = trainer.loader("test", input_nodes=seeds, batch_size=len(seeds) // 2 + 1)
    sampled = torch.cat([trainer.forward(batch)[0] for batch in batches])
    whole = whole_graph_scores(trainer)[seeds]
    assert_close(sampled, whole, atol=1e-4, rtol=1e-4)
    direction = torch.randn_like(whole)
    assert_close(
        torch.autograd.grad(sampled, parameters, direction),
        torch.autograd.grad(whole, parameters, direction),
        atol=1e-3,
        rtol=1e-3,
    )


@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("depth", "seeds"),
    [
        (1, np.arange(150)),
        (2, np.arange(149, 0, -3)),
        (3, np.array([149, 7])),
        (2, np.array([145])),
    ],
)
def test_outputs_and_gradients_equal_stock_layers_on_the_whole_graph(
    topics, framework, model, depth, seeds
):
    assert_equal_to_stock(topics, seeds, model=model, framework=framework, fanout=[-1] * depth)


@pytest.mark.parametrize("model", MODELS)
def test_the_plain_torch_path_for_other_devices_is_equal_too(topics, model, monkeypatch):
    monkeypatch.setattr(ops, "_is_compiled", lambda *tensors: False)
    assert_equal_to_stock(topics, np.arange(149, 0, -3), model=model, fanout=[-1, -1])


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_relational_model_takes_a_homogeneous_dataset(topics, framework):
    options = {"model": "rgcn", "framework": framework, "fanout": [-1, -1]}
    assert_equal_to_stock(topics.homogeneous(), np.arange(20), **options)


def test_gcn_normalises_as_pyg_does_by_itself(topics):
    from torch_geometric.nn import GCNConv

    trainer = Trainer(topics, Settings(model="gcn", fanout=[-1]))
    stock = GCNConv(20, 3)
    stock.load_state_dict(trainer.model.layers[0][0].state_dict())
    expected = stock(torch.tensor(topics.features()[:]), torch.tensor(topics.edges("cites", True)))
    (batch,) = trainer.loader("test", input_nodes=np.arange(150))
    assert_close(trainer.forward(batch)[0], expected)


def test_sampled_gcn_has_the_whole_graphs_value_on_average(topics):
    trainer = Trainer(topics, Settings(model="gcn", fanout=[2]))
    loader = trainer.loader("test", input_nodes=np.arange(150))
    draws = torch.stack([trainer.forward(batch)[0] for _ in range(200) for batch in loader])
    error = (draws.mean(0) - whole_graph_scores(trainer)).abs()
    assert draws.std(0).mean() > 0.1
    assert (error <= 5 * draws.std(0) / 200**0.5 + 1e-4).all()


def test_the_papers_layer_needs_only_relations_into_papers(topics):
    first, last = Trainer(topics, Settings(model="rsage")).model.edge_types
    assert set(last) == {edge_type for edge_type in topics.edge_types if edge_type[2] == "paper"}
    assert set(topics.edge_types) - set(first) == {("author", "affiliated_to", "institute")}


def test_a_batch_of_another_depth_is_refused(topics):
    (batch,) = Trainer(topics, Settings(fanout=[2])).loader("val")
    with pytest.raises(InputError, match="2 layers but the batch has 1"):
        Trainer(topics, Settings(fanout=[2, 2])).step(batch)
