"""The nodes of one type. Each has a field, a topic and a rank, computed from its id alone."""

import math
from itertools import count

import numpy as np
import xxhash

from igb.pipelines.fields import COARSE_FIELDS
from igb.pipelines.splits import shuffle_keys
from igb.store.schema import Array

NUM_FIELDS = len(COARSE_FIELDS)
TOPICS_PER_FIELD = 157  # 19 x 157 = 2,983, the classes of the fine task.
# Ranks in a field that are this far apart have the same topic.
TOPIC_PERIOD = 512
# Uneven as in real corpora, in the order of COARSE_FIELDS: Medicine leads.
FIELD_SHARES = np.array([3, 9, 3, 9, 10, 3, 7, 2, 2, 3, 2, 8, 4, 16, 2, 6, 3, 5, 3]) / 100


def stream_seed(*key: object) -> int:
    """Return the seed of the random stream that `key` names."""
    return xxhash.xxh3_64_intdigest(" ".join(map(str, key)).encode())


def generator(*key: object) -> np.random.Generator:
    """Return the random stream that `key` names."""
    return np.random.default_rng(stream_seed(*key))


def uniform(ids: Array, *key: object) -> Array:
    """Return a number in [0, 1) for each id: the same one wherever that id comes up."""
    return (shuffle_keys(ids, stream_seed(*key)) >> np.uint64(11)) * 2.0**-53


def draw_fields(uniforms: Array) -> Array:
    """Turn numbers in [0, 1) into fields, each as often as its share."""
    by_percent = np.repeat(np.arange(NUM_FIELDS), np.rint(FIELD_SHARES * 100).astype(int))
    return by_percent.take((uniforms * 100).astype(np.intp))


class Permutation:
    """A bijection on range(size) that needs no table, and scatters neighbours far apart."""

    def __init__(self, size: int, *key: object) -> None:
        rng = generator(*key)
        start = int(size * rng.uniform(0.2, 0.8))
        self.size, self.shift = size, int(rng.integers(size))
        self.factor = next(n for n in count(start) if math.gcd(n, size) == 1)

    def forward(self, values: Array) -> Array:
        places: Array = (values * self.factor + self.shift) % self.size
        return places

    def backward(self, values: Array) -> Array:
        originals: Array = (values - self.shift) * pow(self.factor, -1, self.size) % self.size
        return originals


class Population:
    """Nodes lined up by field, and in each by rank, with their ids scattered over that line."""

    def __init__(self, size: int, *key: object) -> None:
        self.size = size
        self._bounds = np.rint(np.append(0, FIELD_SHARES.cumsum()) * size).astype(np.int64)
        self.field_sizes = np.diff(self._bounds)
        self._places = Permutation(size, *key)

    def locate(self, ids: Array) -> tuple[Array, Array]:
        """Return each node's field, and its rank there."""
        places = self._places.forward(ids)
        fields = self._bounds.searchsorted(places, "right") - 1
        return fields, places - self._bounds[fields]

    def ids(self, fields: Array, ranks: Array) -> Array:
        """Undo `locate`. A field without nodes lends those of the next."""
        return self._places.backward(self._bounds[fields] + ranks)

    def ranks(self, fields: Array, quantiles: Array) -> Array:
        """Return the ranks that lie a share of the way through each field."""
        ranks: Array = (quantiles * self.field_sizes[fields]).astype(np.int64)
        return ranks

    def quantiles(self, fields: Array, ranks: Array) -> Array:
        """Return how far through its field each rank lies. No two nodes tie."""
        sizes = np.maximum(self.field_sizes, 1)
        quantiles: Array = (ranks + 0.5 + fields * (math.pi / 1000)) / sizes[fields]
        return quantiles

    def topics(self, ids: Array) -> Array:
        """Return each node's topic, numbered through all fields. Low topics are the commonest."""
        fields, ranks = self.locate(ids)
        topics = (ranks % TOPIC_PERIOD) ** 2 * TOPICS_PER_FIELD // TOPIC_PERIOD**2
        fine: Array = fields * TOPICS_PER_FIELD + topics
        return fine
