"""Ids and text as 63-bit keys, and a hash table from keys to numbers that tasks can share."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from igb.pipelines.build.compiled import helper, kernel, prefetch
from igb.store.files import atomic_file
from igb.store.schema import Array

ABSENT = -1
AMBIGUOUS = -2
_ODD = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
_AHEAD = 24


def save(path: Path, values: Array) -> None:
    """Write an array for later stages."""
    with atomic_file(path) as file:
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(values))
        file.write(np.ascontiguousarray(values).data)


def load(path: Path) -> Array:
    """Map a saved array, so that the workers of one machine share its pages."""
    return np.asarray(np.load(path, "r"))


def text_keys(texts: pa.Array | pa.ChunkedArray, ignored_below: int = 0) -> Array:
    """Return a hash of each text, without its bytes below a value. No text gives ABSENT."""
    if isinstance(texts, pa.ChunkedArray):
        texts = texts.combine_chunks()
    _, offsets, data = texts.fill_null("").buffers()
    bounds = _fixed(np.frombuffer(offsets, np.int64, len(texts) + 1, texts.offset * 8))
    keys = np.empty(len(texts), np.int64)
    _hash(_fixed(np.frombuffer(data or b"", np.uint8)), bounds, ignored_below, keys)
    return keys


def name_keys(names: pa.Array) -> Array:
    """Return keys that are equal for names that differ only in case and spacing."""
    return text_keys(pc.utf8_lower(names), ignored_below=ord(" ") + 1)


def mix(first: Array, second: Array | int = 0) -> Array:
    """Return a key for each pair of numbers."""
    keys = first.astype(np.uint64)
    for addend in (0, second, 0):
        keys += np.asarray(addend).astype(np.uint64)
        keys *= _ODD
        keys ^= keys >> _HALF
    return (keys >> np.uint64(1)).view(np.int64)


@dataclass(frozen=True)
class KeyMap:
    """Open addressing over rows of (key, value). Negative keys are never held."""

    slots: Array

    @classmethod
    def of(cls, keys: Array, values: Array | None = None) -> "KeyMap":
        """Map keys to values, or to their positions. A key with several values is AMBIGUOUS."""
        return cls.gather(len(keys), [(keys, np.arange(len(keys)) if values is None else values)])

    @classmethod
    def gather(cls, count: int, blocks: Iterable[tuple[Array, Array]]) -> "KeyMap":
        """Like `of`, from blocks that hold at most `count` keys in all."""
        slots = np.full((count * 3 // 2 + 2, 2), ABSENT, np.int64)
        for keys, values in blocks:
            _insert(slots, _fixed(keys, np.int64), _fixed(values, np.int64))
        return cls(slots)

    @classmethod
    def load(cls, path: Path) -> "KeyMap":
        return cls(load(path))

    def save(self, path: Path) -> None:
        save(path, self.slots)

    def __getitem__(self, keys: Array) -> Array:
        """Return each key's value, or ABSENT."""
        values = np.empty(len(keys), np.int64)
        _look_up(_fixed(self.slots), _fixed(keys, np.int64), values)
        return values


def _fixed(values: Array, dtype: type | None = None) -> Array:
    """Return a read-only view, so that a kernel is compiled for one type of array only."""
    view = np.ascontiguousarray(values, dtype).view()
    view.flags.writeable = False
    return view


@kernel
def _hash(data: Array, bounds: Array, ignored_below: int, keys: Array) -> None:
    for row in range(len(keys)):
        key, is_empty = _ODD, True
        for at in range(bounds[row], bounds[row + 1]):
            if data[at] >= ignored_below:
                key = (key ^ np.uint64(data[at])) * _ODD
                key, is_empty = key ^ key >> _HALF, False
        keys[row] = ABSENT if is_empty else np.int64(key * _ODD >> np.uint64(1))


@helper
def _home(slots: Array, key: int) -> np.uint64:
    mixed = np.uint64(key) * _ODD
    return ((mixed ^ mixed >> _HALF) * _ODD >> _HALF) * np.uint64(len(slots)) >> _HALF


@helper
def _slot(slots: Array, key: int) -> np.uint64:
    """Return the slot that holds a key, or the empty one where it belongs."""
    slot = _home(slots, key)
    while slots[slot, 0] != key and slots[slot, 0] != ABSENT:
        slot = slot + np.uint64(1) if slot + np.uint64(1) < len(slots) else np.uint64(0)
    return slot


@kernel
def _insert(slots: Array, keys: Array, values: Array) -> None:
    for row in range(len(keys)):
        prefetch(slots, _home(slots, keys[min(row + _AHEAD, len(keys) - 1)]))
        if keys[row] >= 0:
            slot = _slot(slots, keys[row])
            agrees = slots[slot, 0] == ABSENT or slots[slot, 1] == values[row]
            slots[slot, 0], slots[slot, 1] = keys[row], values[row] if agrees else AMBIGUOUS


@kernel
def _look_up(slots: Array, keys: Array, values: Array) -> None:
    for row in range(len(keys)):
        prefetch(slots, _home(slots, keys[min(row + _AHEAD, len(keys) - 1)]))
        values[row] = slots[_slot(slots, keys[row]), 1]
