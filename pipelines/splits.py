"""Divide the labelled papers 60/20/20, reproducibly and in bounded memory."""

from collections.abc import Iterator

import numpy as np

from igb.store import Draft
from igb.store.schema import PARTS, UNLABELLED, Array

_BLOCK = 1 << 22
_BIN_SHIFT = np.uint64(48)
_BINS = 1 << 16


def part_sizes(labelled: int) -> tuple[int, int, int]:
    """Return the sizes of train, val and test."""
    train, val = labelled * 3 // 5, labelled // 5
    return train, val, labelled - train - val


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
    writers = {}
    for number, (part, size) in enumerate(zip(PARTS, sizes, strict=True)):
        writers[part] = draft.split_array("random", task, part, size)
        writers[part].write(
            ids[cuts.searchsorted(keys, "right") == number] for ids, keys in _ranked(labels, seed)
        )
    draft.set_split("random", task, writers, {"seed": seed})


def shuffle_keys(ids: Array, seed: int) -> Array:
    """Return a distinct random-looking uint64 for each id: output id + 1 of SplitMix64."""
    keys = (ids.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    keys += np.uint64(seed % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        keys ^= keys >> np.uint64(shift)
        keys *= np.uint64(factor)
    return keys


def _ranked(labels: Array, seed: int) -> Iterator[tuple[Array, Array]]:
    for start in range(0, len(labels), _BLOCK):
        ids = np.flatnonzero(labels[start : start + _BLOCK] != UNLABELLED) + start
        yield ids, shuffle_keys(ids, seed)


def _key_of_rank(labels: Array, seed: int, bins: Array, rank: int) -> int:
    holder = int(bins.cumsum().searchsorted(rank, "right"))
    held = np.concatenate([keys[keys >> _BIN_SHIFT == holder] for _, keys in _ranked(labels, seed)])
    return int(np.sort(held)[rank - bins[:holder].sum()])
