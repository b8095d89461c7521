from itertools import product

import pytest

from igb.errors import InputError
from igb.loaders.seeds import Seeds


def by_rank(size, batch_size, world_size, shuffle, drop_last=False):
    ranks = [
        Seeds(None, {"paper": size}, batch_size, shuffle, drop_last, 0, rank, world_size)
        for rank in range(world_size)
    ]
    return [[seeds.batch(3, n).ids[0].tolist() for n in range(len(seeds))] for seeds in ranks]


CASES = list(product(range(26), (1, 2, 5), (1, 2, 3, 4)))


def test_evaluation_sees_every_node_exactly_once():
    for size, batch_size, world_size in CASES:
        batches = [b for rank in by_rank(size, batch_size, world_size, False) for b in rank]
        assert sorted(node for batch in batches for node in batch) == list(range(size))
        assert all(1 <= len(batch) <= batch_size for batch in batches)


def test_training_gives_every_rank_as_many_batches_and_repeats_only_if_it_must():
    for size, batch_size, world_size in CASES:
        ranks = by_rank(size, batch_size, world_size, True)
        (count,) = set(map(len, ranks))
        nodes = [node for rank in ranks for batch in rank for node in batch]
        assert set(nodes) == set(range(size))
        assert len(nodes) == max(size, count * world_size)
        assert all(1 <= len(batch) <= batch_size for rank in ranks for batch in rank)


def test_drop_last_leaves_whole_batches_and_equal_counts():
    for size, batch_size, world_size in CASES:
        ranks = by_rank(size, batch_size, world_size, True, drop_last=True)
        count = size // (batch_size * world_size)
        assert [list(map(len, rank)) for rank in ranks] == [[batch_size] * count] * world_size


def test_a_rank_lies_within_its_world():
    with pytest.raises(InputError, match="world_size"):
        Seeds(None, {"paper": 9}, 1, False, False, 0, 2, 2)
