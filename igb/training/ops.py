"""Differentiable operations that are compiled for float32 on the CPU, and plain torch elsewhere."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from igb.store.schema import Array
from igb.training import kernels
from igb.training.batch import Edges


def weighted_sum(edges: Edges, weights: Tensor, x: Tensor) -> Tensor:
    """Return each target's sum of `weights[edge, head] * x[source, head]`.

    `x` is (sources, heads, width), or (sources, 1, width) when the heads read the same rows.
    """
    if _compiled(x, weights):
        return _WeightedSum.apply(edges, weights, x)
    sums = (
        functional.embedding_bag(
            edges.sources,
            x[:, head % x.shape[1]],
            edges.indptr,
            mode="sum",
            per_sample_weights=weights[:, head].to(x.dtype),
            include_last_offset=True,
        )
        for head in range(weights.shape[1])
    )
    return torch.stack(list(sums), dim=1)


def edge_softmax(edges: Edges, scores: Tensor) -> Tensor:
    """Return the softmax of (edges, heads) scores over the edges into each target."""
    targets, blank = edges.targets, scores.new_zeros(edges.num_targets, scores.shape[1])
    index = targets[:, None].expand_as(scores)
    highest = blank.scatter_reduce(0, index, scores.detach(), "amax", include_self=False)
    odds = (scores - highest.index_select(0, targets)).exp()
    return odds / blank.to(odds.dtype).index_add(0, targets, odds).index_select(0, targets)


def relu_dropout_(x: Tensor, rate: float) -> Tensor:
    """Apply ReLU and then dropout to a matrix, which may be overwritten."""
    if rate and _compiled(x) and x.is_contiguous():
        return _ReluDropout.apply(x, rate)
    return functional.dropout(x.relu_(), rate)


class _WeightedSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, edges: Edges, weights: Tensor, x: Tensor) -> Tensor:
        ctx.graph = indptr, sources = _array(edges.indptr), _array(edges.sources)
        ctx.save_for_backward(weights, x)
        if not (
            indptr[0] == 0
            and indptr[-1] == len(sources) == len(weights)
            and (indptr[1:] >= indptr[:-1]).all()
            and 0
            <= sources.min(initial=0)
            <= sources.max(initial=0)
            < max(len(x), not len(sources))
        ):
            raise IndexError("The edges do not fit their weights and rows.")
        out = _empty(edges.num_targets, weights.shape[1], x.shape[2])
        _in_parallel(kernels.weighted_sum, len(out), *ctx.graph, _array(weights), _array(x), out)
        return torch.from_numpy(out)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, output_grad: Tensor) -> tuple[Tensor | None, ...]:
        weights, x, grad = map(_array, (*ctx.saved_tensors, output_grad))
        weights_grad = x_grad = None
        if ctx.needs_input_grad[1]:
            out = _empty(*weights.shape)
            _in_parallel(kernels.gradient_of_weights, len(grad), *ctx.graph, x, grad, out)
            weights_grad = torch.from_numpy(out)
        if ctx.needs_input_grad[2]:
            out = _empty(*x.shape)
            kernels.gradient_of_rows(*ctx.graph, weights, grad, out)
            x_grad = torch.from_numpy(out)
        return None, weights_grad, x_grad


class _ReluDropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, rate: float) -> Tensor:
        keys = torch.randint(2**32, (len(x),)).numpy()
        _in_parallel(kernels.relu_dropout, len(x), _array(x), keys, float(rate))
        ctx.mark_dirty(x)
        ctx.save_for_backward(x)
        ctx.rate = float(rate)
        return x

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, output_grad: Tensor) -> tuple[Tensor, None]:
        output, grad = map(_array, (*ctx.saved_tensors, output_grad))
        out = _empty(*grad.shape)
        _in_parallel(kernels.gradient_of_relu_dropout, len(out), output, grad, ctx.rate, out)
        return torch.from_numpy(out), None


def _compiled(*tensors: Tensor) -> bool:
    return all(tensor.is_cpu and tensor.dtype == torch.float32 for tensor in tensors)


def _array(tensor: Tensor) -> Array:
    return tensor.detach().contiguous().numpy()


def _empty(*shape: int) -> Array:
    return np.empty(shape, np.float32)


def _in_parallel(kernel: Callable[..., None], rows: int, *arguments: object) -> None:
    kernel(0, rows, *arguments)
