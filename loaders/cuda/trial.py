"""Try the compiler and the driver before any data is moved."""

from contextlib import ExitStack

import numpy as np
import torch

from igb.errors import InputError
from igb.loaders.cuda.card import Card, SimulatedCard
from igb.loaders.cuda.launcher import Launcher, SimulatedLauncher
from igb.loaders.cuda.pins import pin
from igb.loaders.cuda.rows import PinnedRows
from igb.loaders.pool import aligned


def working_launcher(card: Card) -> Launcher:
    """Return a launcher once it has compiled a kernel and read pinned memory with it."""
    launch = (SimulatedLauncher if isinstance(card, SimulatedCard) else Launcher)(card)
    table = aligned(16).view(np.float32).reshape(2, 2)
    table[:] = [[1, 2], [3, 4]]
    try:
        with ExitStack() as stack:
            stack.callback(pin(card, table))
            stack.enter_context(card.working())
            ids = torch.tensor([1, 0], device=card.device)
            rows, _ = PinnedRows(launch, launch.host_view(table), torch.float32, ids[:1]).take(ids)
            if rows.tolist() != table[::-1].tolist():
                raise RuntimeError("a trial kernel read wrong values")
    except Exception as error:  # The driver, the compiler and the linker each have their own.
        raise InputError(
            f"numba-cuda cannot run kernels on {card.device} ({error}). Install "
            "'numba-cuda[cu13]', or [cu12], to match torch's CUDA; "
            "or use placement 'memory' or 'disk'."
        ) from error
    return launch
