from collections import Counter
from itertools import combinations, permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

import igb
from igb.loaders.draw import shuffle
from igb.loaders.pyg import NeighborLoader


def draws(folder, degree, fanout, seeds, epochs=1):
    """Return the neighbours drawn for many nodes that all have the same ones."""
    sources, targets = np.meshgrid(np.arange(degree), degree + np.arange(seeds))
    ds = igb.from_arrays(folder, [sources.ravel(), targets.ravel()])
    loader = NeighborLoader(ds, [fanout], input_nodes=degree + np.arange(seeds))
    drawn = [batch.n_id[batch.edge_index[0]] for _ in range(epochs) for batch in loader]
    return np.sort(np.concatenate(drawn).reshape(-1, fanout), axis=1)


@pytest.mark.parametrize(("seeds", "epochs"), [(6000, 1), (1, 400)])
def test_every_set_of_neighbours_is_equally_likely(tmp_path, seeds, epochs):
    counts = Counter(map(tuple, draws(tmp_path, 6, 3, seeds, epochs).tolist()))
    assert counts.keys() == set(combinations(range(6), 3))
    assert chisquare(list(counts.values())).pvalue > 0.001


@pytest.mark.parametrize(("degree", "fanout"), [(64, 15), (65, 20), (300, 15), (90, 60), (9, 8)])
def test_draws_are_distinct_and_include_each_neighbour_alike(tmp_path, degree, fanout):
    drawn = draws(tmp_path, degree, fanout, 1000, epochs=4)
    assert (np.diff(drawn, axis=1) > 0).all()
    chance = fanout / degree
    spread = np.sqrt(len(drawn) * chance * (1 - chance))
    scores = (np.bincount(drawn.ravel(), minlength=degree) - len(drawn) * chance) / spread
    assert np.abs(scores).max() < 4.5
    assert 0.4 < scores.std() < 1.5


@given(size=st.integers(1, 5000), key=st.integers(-(2**63), 2**63 - 1))
def test_shuffling_is_a_permutation(size, key):
    order = np.arange(size)
    shuffle(order, size, key)
    assert np.array_equal(np.sort(order), np.arange(size))


def test_every_order_is_equally_likely():
    orders = np.tile(np.arange(4), (12_000, 1))
    for key, order in enumerate(orders):
        shuffle(order, 4, key)
    counts = Counter(map(tuple, orders.tolist()))
    assert counts.keys() == set(permutations(range(4)))
    assert chisquare(list(counts.values())).pvalue > 0.001
