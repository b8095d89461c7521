"""One GPU's memory and streams, through torch."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from igb.errors import InputError

SIDE_STREAMS = 2
_PORTABLE_AND_MAPPED = 3  # cudaHostRegisterPortable | cudaHostRegisterMapped


def is_simulated() -> bool:
    """Return whether Numba's CUDA simulator stands in for a GPU."""
    return os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"


class Card:
    """Work on a side stream is complete before its results leave the thread that asked for it."""

    def __init__(self, device: torch.device) -> None:
        index = torch.cuda.current_device() if device.index is None else device.index
        self.device = torch.device("cuda", index)
        self._streams = [torch.cuda.Stream(self.device) for _ in range(SIDE_STREAMS)]

    def free_bytes(self) -> int:
        """Return the memory that torch can still hand out."""
        idle = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        return torch.cuda.mem_get_info(self.device)[0] + idle

    @contextmanager
    def working(self, turn: int = 0) -> Iterator[None]:
        """Run the block's GPU work on a side stream, and wait for it, even after an error."""
        stream = self._streams[turn % SIDE_STREAMS]
        with torch.cuda.device(self.device), torch.cuda.stream(stream):
            try:
                yield
            finally:
                stream.synchronize()

    def hand_over(self, tensor: torch.Tensor) -> None:
        """Keep a side stream from reusing a tensor's memory while this thread's stream needs it."""
        tensor.record_stream(torch.cuda.current_stream(self.device))

    def register(self, address: int, size: int) -> None:
        """Lock host memory where it lies, and map it for every GPU."""
        with torch.cuda.device(self.device):
            status = int(torch.cuda.cudart().cudaHostRegister(address, size, _PORTABLE_AND_MAPPED))
        if status:
            raise InputError(
                f"The driver refused to pin {size:,} bytes of host memory (CUDA error {status}). "
                "Free some memory, or use placement 'disk' with a smaller `memory`."
            )

    def unregister(self, address: int) -> None:
        """Undo `register`."""
        with torch.cuda.device(self.device):
            torch.cuda.check_error(torch.cuda.cudart().cudaHostUnregister(address))

    def give_back(self) -> None:
        """Return the memory of dead tensors to the driver."""
        torch.cuda.empty_cache()


class SimulatedCard(Card):
    """The host in a GPU's place, for Numba's simulator: one memory, and no streams."""

    def __init__(self) -> None:
        self.device = torch.device("cpu")

    def free_bytes(self) -> int:
        return 1 << 30

    @contextmanager
    def working(self, turn: int = 0) -> Iterator[None]:
        yield

    def hand_over(self, tensor: torch.Tensor) -> None:
        pass

    def register(self, address: int, size: int) -> None:
        pass

    def unregister(self, address: int) -> None:
        pass
