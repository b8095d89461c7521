"""A batch before a framework's classes hold it."""

from dataclasses import dataclass, field

import numpy as np
import torch

from igb.loaders.sampler import Sample
from igb.loaders.seeds import SeedBatch, Values


@dataclass(frozen=True)
class RawBatch:
    """Node types go by number. On the host its values are arrays, and on a GPU tensors."""

    seeds: SeedBatch
    sample: Sample
    features: dict[int, Values] = field(default_factory=dict)
    labels: Values | None = None  # Of every paper in the sample, where they were fetched early.


def as_tensor(values: Values) -> torch.Tensor:
    """Return a batch's values as a tensor, without a copy."""
    return torch.from_numpy(values) if isinstance(values, np.ndarray) else values
