"""Run numba-cuda kernels on torch's tensors and on pinned arrays, in torch's current stream."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from igb.errors import needs_extra
from igb.loaders.cuda.card import Card
from igb.store.schema import Array

with needs_extra("cuda"):
    import numba_cuda  # noqa: F401  # Without it, numba.cuda is Numba's retired target.
    from cuda.bindings import driver
    from numba import cuda

_BLOCK = 128
# Numba warns of fewer blocks. More would take the whole of an H100 from the model.
_FEWEST_BLOCKS, _MOST_BLOCKS = 128, 1024
_launching = threading.Lock()


class Launcher:
    """A kernel's arguments are integers, views, and contiguous tensors that are not empty."""

    warp = 32

    def __init__(self, card: Card) -> None:
        self.card = card
        self._streams: dict[int, Any] = {}

    def __call__(self, kernel: Any, threads: int, *arguments: Any) -> None:
        """Queue a kernel that has work for this many threads."""
        if threads:
            with _launching, self._context():
                kernel[self._configuration(threads)](*map(self._argument, arguments))

    def host_view(self, array: Array) -> Any:
        """Return a pinned array as kernels see it."""
        with self._context():
            status, address = driver.cuMemHostGetDevicePointer(array.ctypes.data, 0)
            if status != driver.CUresult.CUDA_SUCCESS:
                raise RuntimeError(f"cuMemHostGetDevicePointer failed with {status!r}")
            layout = {"shape": array.shape, "typestr": array.dtype.str, "version": 2}
            return cuda.from_cuda_array_interface(layout | {"data": (int(address), False)}, array)

    def _argument(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            assert value.is_contiguous() and value.numel()  # noqa: PT018
            return self._tensor_view(value)
        return np.int64(value) if isinstance(value, int) else value

    def _tensor_view(self, tensor: torch.Tensor) -> Any:
        return cuda.as_cuda_array(tensor, sync=False)

    def _configuration(self, threads: int) -> tuple[Any, ...]:
        handle = torch.cuda.current_stream(self.card.device).cuda_stream
        if handle not in self._streams:
            self._streams[handle] = cuda.external_stream(handle)
        blocks = min(max(-(-threads // _BLOCK), _FEWEST_BLOCKS), _MOST_BLOCKS)
        return blocks, _BLOCK, self._streams[handle]

    @contextmanager
    def _context(self) -> Iterator[None]:
        """Make the card's context current: on a new thread, Numba would take the first GPU's."""
        with cuda.gpus[self.card.device.index]:
            yield


class SimulatedLauncher(Launcher):
    """The simulator starts a Python thread for each of a kernel's, so there are only four."""

    warp = 2

    def host_view(self, array: Array) -> Any:
        return cuda.to_device(array)

    def _tensor_view(self, tensor: torch.Tensor) -> Any:
        return tensor.numpy()

    def _configuration(self, threads: int) -> tuple[Any, ...]:
        return 1, 2 * self.warp

    @contextmanager
    def _context(self) -> Iterator[None]:
        yield
