"""Run training steps, and record them batch by batch."""

import time
from collections import Counter
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

from igb.loaders.loader import Loader
from igb.loaders.meter import Meter
from igb.training.profiling import usage
from igb.training.trainer import Trainer


class BatchMeter(Meter):
    """Also keeps the totals as they stood after each batch.

    The loader works ahead, so totals read between two steps would hold parts of later batches.
    """

    def __init__(self) -> None:
        super().__init__(trace=True)
        self.totals: list[Counter[str]] = [Counter()]
        self.times: list[dict[str, float]] = [{}]

    def count(self, **amounts: int) -> None:
        super().count(**amounts)
        if "batches" in amounts:
            with self._lock:
                self.totals.append(self.counts.copy())
                self.times.append(dict(self.seconds))


@dataclass(frozen=True)
class Step:
    """When the model asked for a batch, got it and was done, and what was read meanwhile."""

    asked: float
    served: float
    done: float
    starts_epoch: bool
    rows: int
    disk_bytes: int
    page_faults: int


def run_steps(
    trainer: Trainer, loader: Loader[Any], first_epoch: int
) -> Generator[Step, None, None]:
    """Train without end, epoch after epoch. No time falls between one step and the next."""

    def disk_bytes() -> int:  # The system counts no reads of a file system that is not a disk's.
        is_disk = loader.placement.name == "disk"
        return loader.meter.counts["disk_bytes"] if is_disk else usage.disk_bytes()

    loader.set_epoch(first_epoch)
    asked, read, faults = time.perf_counter(), disk_bytes(), usage.page_faults()
    with loader:
        while True:
            starts_epoch = True
            for batch in loader:
                served = time.perf_counter()
                trainer.step(batch).item()  # On a GPU, this waits for the step's queued work.
                rows = _rows(batch)
                now = time.perf_counter(), disk_bytes(), usage.page_faults()
                yield Step(
                    asked, served, now[0], starts_epoch, rows, now[1] - read, now[2] - faults
                )
                (asked, read, faults), starts_epoch = now, False


def _rows(batch: Any) -> int:
    return int(batch[2][0].num_src_nodes() if isinstance(batch, tuple) else batch.num_nodes)
