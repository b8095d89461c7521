import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import igb
from igb.pipelines.build import build
from igb.pipelines.runner import ThreadRunner
from igb.pipelines.subset import ordering, subset
from igb.pipelines.subset.figures import official_degree
from igb.pipelines.synth.graph import synth_graph
from igb.store.statistics import homophily


@pytest.fixture(scope="module")
def order(tmp_path_factory):
    folder = tmp_path_factory.mktemp("order")

    def run(ds, count, seed=0):
        blocks = ordering.ordered_papers(ds, count, homophily(ds), seed, folder)
        return np.concatenate(list(blocks))

    return run


def figures(ds, ids):
    edges, labels = ds.edges(), ds.labels()
    edges = edges[:, np.isin(edges, ids).all(axis=0)]
    citing, cited = labels[edges][:, (labels[edges] >= 0).all(axis=0)]
    counts = np.bincount(labels[ids] + 1, minlength=labels.max() + 2)[1:]
    pairs = np.unique(edges.min(axis=0) * len(labels) + edges.max(axis=0))
    isolated = 1 - len(np.unique(edges)) / len(ids)
    return (citing == cited).mean(), counts / counts.sum(), 2 * len(pairs) / len(ids), isolated


def check_targets(ds, ids, points, degree=4.474):
    whole, part = figures(ds, np.arange(ds.num_nodes["paper"])), figures(ds, ids)
    assert (ds.labels()[ids] >= 0).all()
    assert abs(part[0] - whole[0]) <= points / 100
    assert np.abs(part[1] - whole[1]).sum() / 2 <= 0.03
    assert part[2] == pytest.approx(degree, rel=0.05)
    assert part[3] <= 0.02


def test_the_real_3000_cut_to_1000(real_data, tmp_path, order, check_induced):
    root = real_data / "mag-s2-3000"
    real = build(tmp_path / "real", root / "mag", root / "s2", runner=ThreadRunner())
    for seed in range(10):
        check_targets(real, order(real, 1000, seed), points=0.5)
    ds = subset(real, tmp_path / "ds", papers=1000)
    assert np.array_equal(check_induced(ds, real)["paper"], np.sort(order(real, 1000)))
    made = ds.manifest["provenance"]
    assert made["report"]["unmet"] == {}
    assert made["sources"] == real.manifest["provenance"]["sources"] != []
    assert not ds.synthetic


def test_every_prefix_of_a_synthetic_graph_is_on_target(tmp_path, order):
    ds = synth_graph(tmp_path / "ds", papers=200_000, width=1)
    ids = order(ds, 120_000)
    check_targets(ds, ids[:2000], points=0.5)
    check_targets(ds, ids, points=0.1, degree=4.84)
    assert np.array_equal(order(ds, 70_000), ids[:70_000])
    fine = ds.labels("fine")
    ours, theirs = (np.bincount(y, minlength=fine.max() + 1) / len(y) for y in (fine[ids], fine))
    assert np.abs(ours - theirs).sum() / 2 <= 0.01


def test_mutual_citations_count_twice(tmp_path, order):
    rng = np.random.default_rng(0)
    edges, labels = rng.integers(3000, size=(2, 20_000)), np.arange(3000) % 2
    mutual = edges[::-1, labels[edges[0]] == labels[edges[1]]]
    ds = igb.from_arrays(tmp_path / "ds", np.hstack([edges, mutual]), labels=labels)
    check_targets(ds, order(ds, 1000), points=0.5)


def test_the_official_degrees_count_both_directions():
    degrees = official_degree([10, 100_000, 1_000_000, 269_346_174])
    assert degrees == pytest.approx([4.47, 4.47, 12.07, 13.84], abs=0.01)


@given(papers=st.integers(1, 60), edges=st.integers(0, 900), seed=st.integers(0, 2**63 - 1))
def test_any_graph_gives_a_permutation_with_the_labelled_first(
    tmp_path_factory, order, papers, edges, seed
):
    rng = np.random.default_rng(seed)
    labels, pairs = rng.integers(-1, 4, papers), rng.integers(papers, size=(2, edges))
    ds = igb.from_arrays(tmp_path_factory.mktemp("any") / "ds", pairs, labels=labels)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ordering, "_STEPS", 7)
        patch.setattr(ordering, "_BLOCK", 11)
        ids, count = order(ds, papers, seed), int(rng.integers(papers)) + 1
        assert np.array_equal(order(ds, count, seed), ids[:count])
    assert sorted(ids) == list(range(papers))
    assert (labels[ids[: (labels >= 0).sum()]] >= 0).all()
