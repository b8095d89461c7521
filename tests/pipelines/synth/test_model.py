import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from igb.pipelines.synth.model import MAX_PAPERS, GraphModel, counts_for, even_blocks
from igb.pipelines.synth.population import Population
from igb.store.schema import RELATIONS
from igb.store.sizes import SIZES


@pytest.mark.parametrize("size", SIZES)
def test_counts_at_an_official_size_are_the_official_ones(size):
    official = SIZES[size]
    counts = counts_for(official.nodes["paper"])
    assert counts.nodes == official.nodes
    doubled = counts.edges | {"cites": 2 * counts.edges["cites"]}
    assert doubled.items() >= official.edges.items()


@given(st.integers(1, 3000), st.integers(0, 2**63 - 1))
def test_a_field_and_a_rank_name_one_node(size, seed):
    nodes, ids = Population(size, seed), np.arange(size)
    fields, ranks = nodes.locate(ids)
    assert np.array_equal(np.bincount(fields, minlength=19), nodes.field_sizes)
    assert np.array_equal(nodes.ids(fields, ranks), ids)


@given(st.integers(10, 40) | st.integers(10, 3000), st.integers(0, 2**63 - 1))
def test_edges_are_distinct_and_in_range_at_any_size(papers, seed):
    model = GraphModel(counts_for(papers), seed)
    for relation, (source, target) in RELATIONS.items():
        blocks = even_blocks(range(model.nodes[source].size), 700)
        edges = np.hstack([model.edges(relation, rows) for rows in blocks])
        assert np.unique(edges, axis=1).shape == edges.shape
        assert (edges >= 0).all()
        assert ([model.nodes[source].size, model.nodes[target].size] > edges.T).all()
        if papers >= 500:
            assert edges.shape[1] == model.counts.edges[relation]


@pytest.mark.parametrize("papers", [SIZES["full"].nodes["paper"], MAX_PAPERS])
def test_a_slice_of_the_largest_graphs_has_the_same_shape(papers):
    model = GraphModel(counts_for(papers), 0)
    citing, cited = model.edges("cites", range(papers - 5000, papers))
    assert len(citing) == pytest.approx(5000 * 13.84 / 2, rel=0.01)
    assert 0 <= cited.min() <= cited.max() < papers
    same_field = model.papers.locate(citing)[0] == model.papers.locate(cited)[0]
    assert same_field.mean() == pytest.approx(0.55, abs=0.02)
