from argparse import Namespace

import pytest
import torch

from igb import models
from igb.dataloader import IGB260MDGLDataset, IGBHeteroDGLDataset, IGBHeteroDGLDatasetMassive
from igb.errors import InputError
from igb.loaders.dgl import DataLoader

# After igb, which chooses DGL's backend.
import dgl  # isort: skip

NAMES = ["GCN", "SAGE", "GAT", "RGCN", "RSAGE", "RGAT"]


def make(name, etypes, classes=7, **options):
    heads = {"num_heads": 2} if name == "GAT" else {}
    return getattr(models, name)(*[etypes][: name[0] == "R"], 16, 8, classes, **heads | options)


def batch(ds, name, hops=2):
    ds = ds if name[0] == "R" else ds.homogeneous()
    blocks = next(iter(DataLoader(ds, [3] * hops, input_nodes=range(20), batch_size=20)))[2]
    return blocks, blocks[0].srcdata["feat"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("layers", [1, 2, 3])
def test_the_output_has_a_score_for_each_class(academic, name, layers):
    blocks, x = batch(academic, name, layers)
    assert make(name, blocks[0].etypes, 2983, num_layers=layers)(blocks, x).shape == (20, 2983)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("layers", [1, 6])
def test_a_depth_other_than_the_blocks_names_num_layers(academic, name, layers):
    blocks, x = batch(academic, name)
    with pytest.raises(InputError, match=f"num_layers={layers}.*2 blocks"):
        make(name, blocks[0].etypes, num_layers=layers)(blocks, x)


def test_swapped_heads_and_layers_are_pointed_out(academic):
    layers, heads = 2, 4
    with pytest.raises(InputError, match="num_heads before num_layers"):
        models.GAT(16, 8, 7, layers, heads)(*batch(academic, "GAT"))


@pytest.mark.parametrize("name", NAMES)
def test_dropout_never_lands_on_the_scores(academic, name):
    blocks, x = batch(academic, name, 1)
    model = make(name, blocks[0].etypes, num_layers=1, dropout=0.9)
    assert torch.equal(model.train()(blocks, x), model.eval()(blocks, x))


@pytest.mark.parametrize("name", NAMES)
def test_weights_of_stock_layers_load_and_give_the_same_scores(academic, name):
    nn, lonely = dgl.nn, {"allow_zero_in_degree": True}
    blocks, x = batch(academic, name)

    def relational(layer, how="sum"):
        copies = ({e: layer(width) for e in blocks[0].etypes} for width in (16, 8))
        return [nn.HeteroGraphConv(layers, how) for layers in copies]

    layers = {
        "GCN": lambda: [nn.GraphConv(16, 8, **lonely), nn.GraphConv(8, 7, **lonely)],
        "SAGE": lambda: [nn.SAGEConv(16, 8, "mean"), nn.SAGEConv(8, 7, "mean")],
        "GAT": lambda: [nn.GATConv(16, 8, 2, **lonely), nn.GATConv(16, 7, 2, **lonely)],
        "RGCN": lambda: relational(lambda width: nn.GraphConv(width, 8, **lonely), "mean"),
        "RSAGE": lambda: relational(lambda width: nn.SAGEConv(width, 8, "gcn")),
        "RGAT": lambda: relational(lambda width: nn.GATConv(width, 2, 4, **lonely)),
    }[name]()
    stock = torch.nn.ModuleDict({"layers": torch.nn.ModuleList(layers)})
    hidden = layers[0](blocks[0], x)
    if name[0] == "R":
        stock["linear"] = torch.nn.Linear(8, 7)
        hidden = {kind: rows.relu().flatten(1) for kind, rows in hidden.items()}
        expected = stock["linear"](layers[1](blocks[1], hidden)["paper"].flatten(1))
    else:
        expected = layers[1](blocks[1], hidden.relu().flatten(1))
        expected = expected.mean(1) if name == "GAT" else expected
    model = make(name, blocks[0].etypes).eval()
    model.load_state_dict(stock.state_dict())
    torch.testing.assert_close(model(blocks, x), expected)


@pytest.mark.parametrize(
    ("name", "kind", "turned"),
    [(name, IGB260MDGLDataset, False) for name in NAMES[:3]]
    + [(name, IGBHeteroDGLDataset, turned) for name in NAMES[3:] for turned in (False, True)]
    + [(name, IGBHeteroDGLDatasetMassive, False) for name in NAMES[3:]],
)
def test_a_training_loop_on_dgls_own_loader_lowers_the_loss(academic, name, kind, turned):
    torch.manual_seed(0)
    graph = kind(Namespace(path=academic.path, synthetic=1, all_in_edges=turned))[0]

    def papers(values):
        return values if graph.is_homogeneous else values["paper"]

    seeds = papers(graph.ndata["train_mask"]).nonzero()[:8, 0]
    seeds = seeds if graph.is_homogeneous else {graph.predict: seeds}
    sampler = dgl.dataloading.NeighborSampler([3, 3])
    ((_, _, blocks),) = dgl.dataloading.DataLoader(graph, seeds, sampler, batch_size=8)
    model, losses = make(name, graph.etypes, dropout=0.0), []
    optimiser = torch.optim.SGD(model.parameters(), 0.001)
    for _ in range(2):
        scores = model(blocks, blocks[0].srcdata["feat"])
        losses.append(
            torch.nn.functional.cross_entropy(scores, papers(blocks[-1].dstdata["label"]))
        )
        losses[-1].backward()
        optimiser.step()
    assert losses[1] < losses[0]


def test_impossible_shapes_are_refused():
    with pytest.raises(InputError, match="multiple of n_heads"):
        models.RGAT(["cites"], 16, 10, 7)
    with pytest.raises(InputError, match="num_layers is 0"):
        models.SAGE(16, 8, 7, 0)
