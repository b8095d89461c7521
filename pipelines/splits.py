"""Divide the labelled papers 60/20/20, reproducibly and in bounded memory."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from igb.store import Draft
from igb.store.schema import PARTS, UNKNOWN_YEAR, UNLABELLED, Array

_BLOCK = 1 << 22
_BIN_SHIFT = np.uint64(48)
_BINS = 1 << 16


def part_sizes(labelled: int) -> tuple[int, int, int]:
    """Return the sizes of train, val and test."""
    train, val = labelled * 3 // 5, labelled // 5
    return train, val, labelled - train - val


def write_splits(draft: Draft, seed: int) -> None:
    """Store each scheme that applies, for every task. Set the labels and any years first.

    These are `random`, which becomes the default, `contiguous`, and `year` where years are known.
    """
    for task, record in draft.manifest["labels"].items():
        labels = draft.stored(record["array"]).mapped
        write_random_split(draft, task, labels, seed)
        write_contiguous_split(draft, task, labels)
    write_year_splits(draft)


def write_contiguous_split(draft: Draft, task: str, labels: Array) -> None:
    """Store the `contiguous` split of a task: its labelled papers, cut in id order."""
    sizes = part_sizes(sum(map(len, _labelled(labels))))

    def members(number: int) -> Iterator[Array]:
        start = sum(sizes[:number])
        for ids in _labelled(labels):
            yield ids[max(start, 0) : max(start + sizes[number], 0)]
            start -= len(ids)

    _write(draft, "contiguous", task, sizes, members, {})


def write_year_splits(draft: Draft) -> None:
    """Store the `year` split anew, for each task whose labelled papers span three years or more.

    A year is never divided, so the parts come as near to 60/20/20 as whole years allow.
    """
    manifest = draft.manifest
    manifest["splits"].pop("year", None)
    if manifest["years"]:
        years = draft.stored(manifest["years"]).mapped
        first_years: dict[str, dict[str, int]] = {}
        for task, record in manifest["labels"].items():
            _write_year_split(draft, task, draft.stored(record["array"]).mapped, years, first_years)


def _write_year_split(
    draft: Draft, task: str, labels: Array, years: Array, first_years: dict[str, dict[str, int]]
) -> None:
    def dated() -> Iterator[Array]:
        return (ids[years[ids] > UNKNOWN_YEAR] for ids in _labelled(labels))

    counts = np.zeros(_BINS, np.int64)
    for ids in dated():
        counts += np.bincount(years[ids], minlength=_BINS)
    known = np.flatnonzero(counts)
    if len(known) < len(PARTS):
        return
    totals = counts[known].cumsum()
    train = int(np.abs(totals[:-2] - 0.6 * totals[-1]).argmin())
    val = int(np.abs(totals[train + 1 : -1] - 0.8 * totals[-1]).argmin()) + train + 1
    cuts = known[[train + 1, val + 1]]
    sizes = np.diff(totals[[train, val, -1]], prepend=0).tolist()
    first_years[task] = {"val": int(cuts[0]), "test": int(cuts[1])}

    def members(number: int) -> Iterator[Array]:
        return (ids[cuts.searchsorted(years[ids], "right") == number] for ids in dated())

    _write(draft, "year", task, sizes, members, {"first_years": first_years})


def write_random_split(draft: Draft, task: str, labels: Array, seed: int) -> None:
    """Store the `random` split of a task. `labels` may be a map of any size.

    Papers are ranked by a hash of their id, so the split does not depend on NumPy's generators,
    and a paper tends to fall in the same part for every task.
    """
    bins = np.zeros(_BINS, np.int64)
    for _, keys in _ranked(labels, seed):
        bins += np.bincount((keys >> _BIN_SHIFT).view(np.int64), minlength=_BINS)
    sizes = part_sizes(int(bins.sum()))
    starts = (sizes[0], sizes[0] + sizes[1]) if sizes[2] else ()
    cuts = np.array([_key_of_rank(labels, seed, bins, rank) for rank in starts], np.uint64)

    def members(number: int) -> Iterator[Array]:
        for ids, keys in _ranked(labels, seed):
            yield ids[cuts.searchsorted(keys, "right") == number]

    _write(draft, "random", task, sizes, members, {"seed": seed})


def shuffle_keys(ids: Array, seed: int) -> Array:
    """Return a distinct random-looking uint64 for each id: output id + 1 of SplitMix64."""
    keys = (ids.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    keys += np.uint64(seed % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        keys ^= keys >> np.uint64(shift)
        keys *= np.uint64(factor)
    return keys


def _write(
    draft: Draft,
    scheme: str,
    task: str,
    sizes: Sequence[int],
    members: Callable[[int], Iterator[Array]],
    made: dict[str, Any],
) -> None:
    writers = {}
    for number, (part, size) in enumerate(zip(PARTS, sizes, strict=True)):
        writers[part] = draft.split_array(scheme, task, part, size)
        writers[part].write(members(number))
    draft.set_split(scheme, task, writers, made)


def _labelled(labels: Array) -> Iterator[Array]:
    for start in range(0, len(labels), _BLOCK):
        yield np.flatnonzero(labels[start : start + _BLOCK] != UNLABELLED) + start


def _ranked(labels: Array, seed: int) -> Iterator[tuple[Array, Array]]:
    return ((ids, shuffle_keys(ids, seed)) for ids in _labelled(labels))


def _key_of_rank(labels: Array, seed: int, bins: Array, rank: int) -> int:
    holder = int(bins.cumsum().searchsorted(rank, "right"))
    held = np.concatenate([keys[keys >> _BIN_SHIFT == holder] for _, keys in _ranked(labels, seed)])
    return int(np.sort(held)[rank - bins[:holder].sum()])
