"""Where a loader delivers its batches."""

import torch

from igb.errors import InputError
from igb.loaders.cuda.card import Card, SimulatedCard, is_simulated


def open_device(device: str | torch.device, needs_gpu: bool) -> tuple[torch.device, Card | None]:
    """Return the device, checked, and its card if it is a GPU."""
    if is_simulated() and (needs_gpu or str(device).startswith("cuda")):
        simulated = SimulatedCard()
        return simulated.device, simulated
    if needs_gpu and not torch.cuda.is_available():
        raise InputError(
            f"The placements 'uva' and 'gpu' need a CUDA GPU, and torch {torch.__version__} finds "
            "none. Check the driver and that torch is a CUDA build, or use placement 'auto'."
        )
    try:
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError, TypeError) as error:
        raise InputError(f"The device {device!r} cannot be used: {error}") from None
    if torch.device(device).type == "cuda":
        card = Card(torch.device(device))
        return card.device, card
    if needs_gpu:
        raise InputError(
            "The placements 'uva' and 'gpu' make batches on a GPU. "
            f"Use device 'cuda', not {device!r}."
        )
    return torch.device(device), None
