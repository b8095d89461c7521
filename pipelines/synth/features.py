"""Feature rows that hint at a node's topic, made about as fast as memory is copied."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from igb.pipelines.synth.population import (
    NUM_FIELDS,
    TOPICS_PER_FIELD,
    Population,
    generator,
    uniform,
)
from igb.store.schema import Array

# This share of nodes looks like some other node, so that neighbours have something to add.
_MISLEADING = 0.3
# Shares of a row's squared length, which is about 1 as with sentence embeddings.
_FIELD, _TOPIC, _NOISE = 0.2, 0.1, 0.7
_WINDOWS = 1 << 17
_BLOCK_BYTES = 1 << 20
_BATCH_ROWS = 1 << 16


class FeatureModel:
    """A row is its topic's centre plus two windows into pools of Gaussian noise.

    Drawing every value anew would be several times slower than the disk.
    """

    def __init__(self, width: int, seed: int) -> None:
        rng = generator(seed, "features")

        def normal(share: float, *shape: int) -> Array:
            return rng.standard_normal(shape, np.float32) * np.float32((share / width) ** 0.5)

        fields = normal(_FIELD, NUM_FIELDS, width).repeat(TOPICS_PER_FIELD, axis=0)
        self._centres = fields + normal(_TOPIC, *fields.shape)
        self._pools = normal(_NOISE / 2, 2, _WINDOWS + width)
        self._width, self._seed = width, seed

    def rows(self, kind: str, nodes: Population, rows: range) -> Iterator[Array]:
        """Yield consecutive nodes' rows, in blocks that fit the processor's cache."""
        step = max(_BLOCK_BYTES // (4 * self._width), 1)
        windows = sliding_window_view(self._pools, self._width, axis=1)
        for start in rows[::_BATCH_ROWS]:
            ids = np.arange(start, min(start + _BATCH_ROWS, rows.stop))
            misleads, other, *places = (uniform(ids, self._seed, kind, "row", n) for n in range(4))
            others = (other * nodes.size).astype(np.int64)
            topics = nodes.topics(np.where(misleads < _MISLEADING, others, ids))
            offsets = (np.array(places) * _WINDOWS).astype(np.intp)
            for at in range(0, len(ids), step):
                block = self._centres[topics[at : at + step]]
                for pool, chosen in zip(windows, offsets[:, at : at + step], strict=True):
                    block += pool[chosen]
                yield block
