"""Gather rows on the GPU, from its own memory or from the host's."""

from typing import Any

import torch
from torch import Tensor

from igb.loaders.cuda import kernels
from igb.loaders.cuda.launcher import Launcher


class CardRows:
    """A table that lies on the GPU."""

    def __init__(self, table: Tensor) -> None:
        self._table = table

    def take(self, ids: Tensor) -> tuple[Tensor, int]:
        """Return the rows of ids that are in range, and how many of them were on the GPU."""
        return self._table.index_select(0, ids), len(ids)


class PinnedRows:
    """A table in pinned host memory, with a copy of the rows `hot_ids`, ascending, on the GPU."""

    def __init__(self, launch: Launcher, table: Any, dtype: torch.dtype, hot_ids: Tensor) -> None:
        self._launch, self._table = launch, table
        # The last id is no node's, so that a search always ends on an entry.
        self._hot_ids = torch.cat([hot_ids, hot_ids.new_full((1,), table.shape[0])])
        self._hot = hot_ids.new_empty((1, table.shape[1]), dtype=dtype)
        if len(hot_ids):
            self._hot = self._gather(hot_ids, torch.full_like(hot_ids, -1))

    def take(self, ids: Tensor) -> tuple[Tensor, int]:
        """Return the rows of ids that are in range, and how many of them were on the GPU."""
        slots = torch.searchsorted(self._hot_ids, ids)
        is_hot = self._hot_ids[slots] == ids
        hits = int(is_hot.sum())
        return self._gather(ids, torch.where(is_hot, slots, -1)), hits

    def _gather(self, ids: Tensor, slots: Tensor) -> Tensor:
        out = self._hot.new_empty((len(ids), self._table.shape[1]))
        lanes = self._launch.warp if out.shape[1] > 1 else 1
        self._launch(
            kernels.gather, len(ids) * lanes, self._table, self._hot, ids, slots, lanes, out
        )
        return out
