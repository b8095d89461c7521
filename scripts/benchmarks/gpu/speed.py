"""The gather beside the bus's limit, and whole batches beside gathering on the host."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import numpy as np
import torch

from benchmarks import harness
from igb.loaders.pyg import NeighborLoader

FANOUT = [10, 15]


def seconds(work: Callable[[], object]) -> float:
    """Time the second of two runs, until the GPU is idle."""
    for _ in range(2):
        start = time.perf_counter()
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
    return time.perf_counter() - start


def gather_rates(dataset, rows: int, rounds: int) -> dict[str, float]:
    """Return GB/s of random rows with none kept on the GPU, and of one pinned block as large."""
    with NeighborLoader(dataset, [], placement="uva", device="cuda", gpu_memory=0) as loader:
        feed, generator = loader.placement.feed, np.random.default_rng(0)
        draws = [generator.choice(dataset.num_nodes["paper"], rows, False) for _ in range(rounds)]
        draws = [torch.tensor(ids, device=loader.device) for ids in draws]
        shape = rows, dataset.features("paper").shape[1]
        block = torch.ones(shape, pin_memory=loader.device.type == "cuda")
        target = torch.empty(shape, device=loader.device)

        def rate(step: Callable[[torch.Tensor], object]) -> float:
            def run() -> None:
                with feed.card.working():
                    for ids in draws:
                        step(ids)

            return rounds * block.nbytes / seconds(run) / 1e9

        steps = {
            "pinned copy": lambda ids: target.copy_(block, non_blocking=True),
            "UVA gather": feed.features[0].take,
        }
        return harness.take_turns({name: partial(rate, step) for name, step in steps.items()})


def batch_times(dataset, batch_size: int, batches: int) -> dict[str, float]:
    """Return milliseconds for a batch to be on the GPU. Every contender gets the same batches."""
    seeds = np.random.default_rng(0).permutation(dataset.num_nodes["paper"])[: batch_size * batches]
    stored = dataset.features("paper").stored
    table = torch.from_numpy(stored.read())
    with ExitStack() as stack:

        def epoch_of(finish: Callable[[object], object] = id, **options) -> Callable[[], float]:
            loader = NeighborLoader(dataset, FANOUT, seeds, batch_size=batch_size, **options)
            stack.enter_context(loader)

            def run() -> None:
                loader.set_epoch(0)
                for batch in loader:
                    finish(batch)

            return lambda: 1000 * seconds(run) / len(loader)

        def gather_and_copy(batch) -> None:
            batch.x = table.index_select(0, batch.n_id)
            batch.to("cuda" if torch.cuda.is_available() else "cpu")

        on_gpu = partial(epoch_of, device="cuda")
        quarter = max(stored.nbytes // 4, 1 << 20)
        return harness.take_turns(
            {
                "torch: gather on the host, copy": epoch_of(
                    gather_and_copy, features=False, placement="memory"
                ),
                "igb memory": on_gpu(placement="memory"),
                "igb uva, no hot rows": on_gpu(placement="uva", gpu_memory=0),
                "igb uva, a quarter hot": on_gpu(placement="uva", gpu_memory=quarter),
                "igb gpu": on_gpu(placement="gpu"),
            }
        )
