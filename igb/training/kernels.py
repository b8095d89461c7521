"""The compiled loops behind `ops`. They trust their indices, which `ops` checks."""

from typing import Any

import numba
import numpy as np

from igb.store.schema import Array

# Sums may be reordered, which lets them use vector instructions; NaN still spreads.
_kernel: Any = numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})


@_kernel
def weighted_sum(
    first: int, stop: int, indptr: Array, sources: Array, weights: Array, x: Array, out: Array
) -> None:
    for target in range(first, stop):
        out[target] = 0
        for edge in range(indptr[target], indptr[target + 1]):
            for head in range(out.shape[1]):
                total, row = out[target, head], x[sources[edge], head % x.shape[1]]
                weight = weights[edge, head]
                for column in range(len(total)):
                    total[column] += weight * row[column]


@_kernel
def gradient_of_rows(
    indptr: Array, sources: Array, weights: Array, grad: Array, out: Array
) -> None:
    out[:] = 0
    for target in range(len(indptr) - 1):
        for edge in range(indptr[target], indptr[target + 1]):
            for head in range(grad.shape[1]):
                total, row = out[sources[edge], head % out.shape[1]], grad[target, head]
                weight = weights[edge, head]
                for column in range(len(total)):
                    total[column] += weight * row[column]


@_kernel
def gradient_of_weights(
    first: int, stop: int, indptr: Array, sources: Array, x: Array, grad: Array, out: Array
) -> None:
    for target in range(first, stop):
        for edge in range(indptr[target], indptr[target + 1]):
            for head in range(grad.shape[1]):
                row, other = x[sources[edge], head % x.shape[1]], grad[target, head]
                total = np.float32(0)
                for column in range(len(row)):
                    total += row[column] * other[column]
                out[edge, head] = total


@_kernel
def relu_dropout(first: int, stop: int, x: Array, keys: Array, rate: float) -> None:
    """In place. An entry's fate is a hash of its column and of its row's random key."""
    threshold, scale = np.uint32(rate * 2.0**32), np.float32(1 / (1 - rate))
    for index in range(first, stop):
        row, key = x[index], np.uint32(keys[index])
        for column in range(len(row)):
            bits = np.uint32(key + np.uint32(column) * np.uint32(0x9E3779B9))
            bits = np.uint32(np.uint32(bits ^ (bits >> np.uint32(16))) * np.uint32(0x85EBCA6B))
            bits = np.uint32(np.uint32(bits ^ (bits >> np.uint32(13))) * np.uint32(0xC2B2AE35))
            dropped = (bits < threshold) | (row[column] < 0)
            row[column] = np.float32(0) if dropped else row[column] * scale


@_kernel
def gradient_of_relu_dropout(
    first: int, stop: int, output: Array, grad: Array, rate: float, out: Array
) -> None:
    scale = np.float32(1 / (1 - rate))
    for index in range(first, stop):
        kept, row, result = output[index], grad[index], out[index]
        for column in range(len(row)):
            result[column] = row[column] * (scale if kept[column] > 0 else np.float32(0))
