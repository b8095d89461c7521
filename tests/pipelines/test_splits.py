import numpy as np
import pytest

import igb
from igb.pipelines import splits
from igb.store.schema import PARTS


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


def with_all_splits(path, labels, years):
    ds = igb.from_arrays(path, [], labels=labels)
    with igb.store.edit(ds, "splits") as draft:
        writer = draft.year_array()
        writer.write([np.array(years)])
        draft.set_years(writer)
        splits.write_splits(draft, seed=0)
    return igb.open(path)


@pytest.mark.parametrize("size", [1, 9, 1703])
def test_contiguous_cuts_the_labelled_papers_in_order(tmp_path, monkeypatch, size):
    monkeypatch.setattr(splits, "_BLOCK", 200)
    labels = np.random.default_rng(size).integers(-1, 3, size)
    ds = with_all_splits(tmp_path, labels, [-1] * size)
    ids = np.flatnonzero(labels >= 0)
    train, val = int(len(ids) * 0.6), int(len(ids) * 0.2)
    for part, expected in zip(PARTS, np.split(ids, [train, train + val]), strict=True):
        assert ds.split(part, scheme="contiguous").tolist() == expected.tolist()
    assert list(ds.manifest["splits"]) == ["random", "contiguous"]
    assert ds.manifest["default_split"] == "random"


@pytest.mark.parametrize(
    ("papers_by_year", "val", "test"),
    [([100] * 10, 2006, 2008), ([5, 5, 900], 2001, 2002), ([900, 5, 5, 5], 2001, 2002)],
)
def test_year_keeps_years_whole_and_in_order(tmp_path, monkeypatch, papers_by_year, val, test):
    monkeypatch.setattr(splits, "_BLOCK", 200)
    years = np.repeat(2000 + np.arange(len(papers_by_year)), papers_by_year)
    years = np.append(np.random.default_rng(0).permutation(years), [-1, 2001])
    labels = np.append(np.zeros(len(years) - 1, int), -1)
    ds = with_all_splits(tmp_path, labels, years)
    for part, (first, stop) in zip(PARTS, [(0, val), (val, test), (test, 3000)], strict=True):
        expected = np.flatnonzero((first <= years) & (years < stop) & (labels >= 0))
        assert ds.split(part, scheme="year").tolist() == expected.tolist()
    made = ds.manifest["splits"]["year"]["made"]
    assert made == {"first_years": {"coarse": {"val": val, "test": test}}}


def test_two_years_make_no_year_split(tmp_path):
    assert "year" not in with_all_splits(tmp_path, [0] * 4, [1, 1, 2, 2]).manifest["splits"]
