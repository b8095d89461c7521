"""Random features: the control that shows what a model learns from the graph alone."""

from functools import partial

import numpy as np

from igb.pipelines.runner import Runner
from igb.store.array_writer import ArrayWriter

WIDTH = 1024
_BLOCK_ROWS = 1024


def write_random(kind: str, writer: ArrayWriter, seed: int, runner: Runner) -> None:
    """Write Gaussian rows whose length is about 1, like those of a language model."""
    task = partial(_write_shard, writer, [seed, *kind.encode()])
    runner.map(f"Drawing {kind} rows", task, writer.missing_shards())


def _write_shard(writer: ArrayWriter, key: list[int], shard: int) -> None:
    rng, rows = np.random.default_rng([*key, shard]), len(writer.layout.rows(shard))
    sizes = (min(_BLOCK_ROWS, rows - start) for start in range(0, rows, _BLOCK_ROWS))
    blocks = (rng.standard_normal((size, WIDTH), np.float32) / WIDTH**0.5 for size in sizes)
    writer.write_shard(shard, blocks)
