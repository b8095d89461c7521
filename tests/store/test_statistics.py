import igb
from igb.store import statistics


def test_figures_of_a_small_graph_read_in_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(statistics, "_BLOCK", 2)
    edges = [[0, 1, 0, 0], [1, 0, 2, 3]]
    ds = igb.from_arrays(tmp_path / "ds", edges, labels=[0, 0, 2, -1, 2])
    assert statistics.class_counts(ds).tolist() == [2, 0, 2]
    assert statistics.homophily(ds) == 2 / 3
    degrees = statistics.degrees(ds.adjacency("cites", both_directions=True))
    assert [degrees[key] for key in ("min", "mean", "max", "isolated")] == [0, 6 / 5, 3, 1]
