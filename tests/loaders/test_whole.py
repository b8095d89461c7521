import numpy as np
import pytest
import torch

import igb
from igb.errors import InputError
from igb.loaders import whole
from igb.loaders.dgl import to_dgl
from igb.loaders.pyg import NeighborLoader, to_pyg
from igb.store import layout


def test_a_small_graph_comes_as_it_was_given(tmp_path):
    x = np.eye(4, dtype=np.float32)
    splits = {"train": [0], "val": [3], "test": [1]}
    ds = igb.from_arrays(tmp_path / "ds", [[0, 1, 1], [1, 0, 2]], x, [1, 0, -1, 1], splits)
    data, graph = to_pyg(ds), to_dgl(ds)
    assert data.validate()
    assert graph.is_homogeneous
    for edges in (data.edge_index, torch.stack(graph.edges())):
        assert sorted(edges.T.tolist()) == [[0, 1], [1, 0], [1, 2], [2, 1]]
    for values, rows, labels in ((data, "x", "y"), (graph.ndata, "feat", "label")):
        assert np.array_equal(values[rows], x)
        assert values[labels].tolist() == [1, 0, -1, 1]
        for part, ids in splits.items():
            assert values[f"{part}_mask"].nonzero()[:, 0].tolist() == ids


def test_a_heterogeneous_graph_is_what_loaders_sample_from(academic):
    data, graph = to_pyg(academic), to_dgl(academic)
    batch = next(iter(NeighborLoader(academic, [3, 3], input_nodes=range(50), batch_size=50)))
    assert data.validate()
    assert sorted(data.edge_types) == graph.canonical_etypes == sorted(academic.edge_types)
    for edge_type in data.edge_types:
        edges, drawn = data[edge_type].edge_index, batch[edge_type]
        assert torch.equal(torch.stack(graph.edges(etype=edge_type)), edges)
        for side, kind in enumerate(edge_type[::2]):
            assert torch.equal(edges[side, drawn.e_id], batch[kind].n_id[drawn.edge_index[side]])
    for kind, count in academic.num_nodes.items():
        assert data[kind].x[:, 0].tolist() == list(range(count))
        assert torch.equal(graph.nodes[kind].data["feat"], data[kind].x)
    assert to_dgl(academic.homogeneous()).is_homogeneous


def test_self_loops_go_on_papers_alone(academic):
    plain, looped = to_dgl(academic), to_dgl(academic, self_loops=True)
    assert looped.num_edges() == plain.num_edges() + 300
    assert looped.has_edges_between(range(300), range(300), "cites").all()


def test_a_graph_without_features_or_labels_keeps_its_lone_nodes(tmp_path):
    ds = igb.from_arrays(tmp_path / "ds", [[0], [1]], num_nodes=5)
    assert to_pyg(ds).num_nodes == to_dgl(ds).num_nodes() == 5
    with pytest.raises(InputError, match="no labels"):
        to_pyg(ds, task="fine")


@pytest.mark.parametrize("in_memory", [False, True])
def test_features_of_many_shards_can_be_written_without_harm(tmp_path, monkeypatch, in_memory):
    monkeypatch.setattr(layout, "SHARD_BYTES", 256 << 10)
    x = np.random.default_rng(0).random((1300, 128), np.float32)
    ds = igb.from_arrays(tmp_path / "ds", [[0], [1]], x)
    assert len(ds.features().stored.extents) > 1
    data = to_pyg(ds, in_memory=in_memory)
    data.x *= 2
    assert np.array_equal(data.x, 2 * x)
    assert np.array_equal(igb.open(ds.path).features()[:], x)


def test_a_graph_that_cannot_fit_is_refused(papers, monkeypatch):
    monkeypatch.setattr(whole, "free_bytes", lambda: 1000)
    with pytest.raises(InputError, match=r"igb\.loaders, which sample from disk\.$"):
        to_dgl(papers)
