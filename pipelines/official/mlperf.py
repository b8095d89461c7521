"""MLPerf's split: the ids that `torch.manual_seed(42); torch.randperm(pool)` puts first."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from igb.pipelines.compiled import kernel
from igb.pipelines.official import release
from igb.store import Draft
from igb.store.schema import UNLABELLED, Array

SEED = 42
_SHARES = {"train": 0.6, "val": 0.005, "test": 0.0}
# From this size on, torch shuffles by another method. MLPerf's own pool is below it.
_MAX_POOL = (2**32 - 1) // 20
_BLOCK = 1 << 20


def write_mlperf_splits(draft: Draft) -> None:
    """Store the `mlperf` split of each task, in shuffled order and with padding left in."""
    papers = draft.manifest["nodes"]["paper"]
    made: dict[str, Any] = {"seed": SEED, "padding_class": 0, "pool": {}, "padded": {}}
    for task, record in draft.manifest["labels"].items():
        pool = release.FULL.mlperf_pool[task] if papers == release.FULL.papers else papers
        if pool >= _MAX_POOL:
            continue
        labels, shuffle = draft.stored(record["array"]).mapped, Shuffle(pool)
        writers, padded = {}, {}
        for part, share in _SHARES.items():
            ids = shuffle.take(int(pool * share))
            writers[part] = draft.split_array("mlperf", task, part, len(ids))
            writers[part].write(_blocks(ids))
            padded[part] = sum(int((labels[block] == UNLABELLED).sum()) for block in _blocks(ids))
        made["pool"][task], made["padded"][task] = pool, padded
        draft.set_split("mlperf", task, writers, made)


class Shuffle:
    """A Fisher-Yates shuffle on MT19937, carried only as far as it is read."""

    def __init__(self, size: int) -> None:
        self._ids = np.arange(size, dtype=np.int32)
        self._twister = np.random.RandomState(SEED)  # NumPy keeps this stream fixed for good.
        self._done = 0

    def take(self, count: int) -> Array:
        """Return the next ids."""
        start, self._done = self._done, self._done + count
        for at in range(start, self._done, _BLOCK):
            draws = self._twister.randint(2**32, size=min(_BLOCK, self._done - at), dtype=np.uint32)
            _swap(self._ids[at:], draws)
        return self._ids[start : self._done]


@kernel
def _swap(ids: Array, draws: Array) -> None:
    for place in range(len(draws)):
        other = place + draws[place] % (len(ids) - place)
        ids[place], ids[other] = ids[other], ids[place]


def _blocks(ids: Array) -> Iterator[Array]:
    return (ids[start : start + _BLOCK] for start in range(0, len(ids), _BLOCK))
