import numpy as np
import pytest

import igb
from igb.pipelines import splits


def splitmix64(seed, count):
    """The published generator, written apart from ours."""
    for _ in range(count):
        seed = z = (seed + 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        yield z ^ z >> 31


@pytest.mark.parametrize(("size", "seed"), [(1, 0), (2, 0), (4, 1), (7, 2), (3001, 0), (3001, 9)])
def test_the_split_is_the_one_that_the_format_describes(tmp_path, monkeypatch, size, seed):
    monkeypatch.setattr(splits, "_BLOCK", 500)
    labels = np.arange(size) % 4 - 1
    ds = igb.from_arrays(tmp_path, [], labels=labels, seed=seed)
    keys = list(splitmix64(seed, size))
    ranked = sorted(np.flatnonzero(labels >= 0), key=keys.__getitem__)
    train = len(ranked) * 6 // 10
    expected = np.split(ranked, [train, train + len(ranked) * 2 // 10])
    for part, ids in zip(("train", "val", "test"), expected, strict=True):
        assert ds.split(part).tolist() == sorted(ids)
