"""Ids and text as 63-bit keys, and a hash table from keys to numbers that tasks can share."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from igb.pipelines.compiled import helper, kernel, prefetch
from igb.store.files import atomic_file
from igb.store.schema import Array

ABSENT = -1
AMBIGUOUS = -2
_ODD = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
_AHEAD = 24
_SLOTS = 4


def save(path: Path, values: Array) -> None:
    """Write an array for later stages."""
    with atomic_file(path, durable=False) as file:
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
    """Open addressing over cache lines of four keys and their values. No key is negative."""

    lines: Array

    @classmethod
    def of(cls, keys: Array, values: Array | None = None) -> "KeyMap":
        """Map keys to values, or to their positions. A key with several values is AMBIGUOUS."""
        return cls.gather(len(keys), [(keys, np.arange(len(keys)) if values is None else values)])

    @classmethod
    def gather(cls, count: int, blocks: Iterable[tuple[Array, Array]]) -> "KeyMap":
        """Like `of`, from blocks that hold at most `count` keys in all."""
        room = np.full((count * 3 // 7 + 2) * 2 * _SLOTS, ABSENT, np.int64)
        lines = room[-room.ctypes.data % 64 // 8 :][: len(room) - 2 * _SLOTS].reshape(-1, 2, _SLOTS)
        for keys, values in blocks:
            _insert(lines, _fixed(keys, np.int64), _fixed(values, np.int64))
        return cls(lines)

    @classmethod
    def load(cls, path: Path) -> "KeyMap":
        return cls(load(path))

    def save(self, path: Path) -> None:
        save(path, self.lines)

    def __getitem__(self, keys: Array) -> Array:
        """Return each key's value, or ABSENT."""
        values = np.empty(len(keys), np.int64)
        _look_up(_fixed(self.lines), _fixed(keys, np.int64), values)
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
def _home(lines: Array, key: int) -> np.uint64:
    return (np.uint64(key) * _ODD >> _HALF) * np.uint64(len(lines)) >> _HALF


@helper
def _find(lines: Array, key: int) -> tuple[np.uint64, np.uint64]:
    """Return the line and slot that hold a key, or the free ones where it belongs."""
    line = _home(lines, key)
    while True:
        # Count the leading slots of other keys by arithmetic: branches could not be predicted.
        passed, is_other = 0, 1
        for slot in range(_SLOTS):
            held = lines[line, 0, slot]
            is_other &= ~((held ^ key) - 1 | held) >> 63
            passed += is_other
        if passed < _SLOTS:
            return line, np.uint64(passed)
        line = (line + np.uint64(1)) % np.uint64(len(lines))


@kernel
def _insert(lines: Array, keys: Array, values: Array) -> None:
    for row in range(len(keys)):
        prefetch(lines, _home(lines, keys[min(row + _AHEAD, len(keys) - 1)]))
        if keys[row] >= 0:
            line, slot = _find(lines, keys[row])
            agrees = lines[line, 0, slot] == ABSENT or lines[line, 1, slot] == values[row]
            lines[line, 0, slot] = keys[row]
            lines[line, 1, slot] = values[row] if agrees else AMBIGUOUS


@kernel
def _look_up(lines: Array, keys: Array, values: Array) -> None:
    for row in range(len(keys)):
        prefetch(lines, _home(lines, keys[min(row + _AHEAD, len(keys) - 1)]))
        values[row] = ABSENT
        if keys[row] >= 0:
            line, slot = _find(lines, keys[row])
            values[row] = lines[line, 1, slot]
