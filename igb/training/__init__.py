"""Models, and one trainer for PyG and DGL."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from igb.training.batch import Batch
    from igb.training.models import Architecture
    from igb.training.run import Result, train
    from igb.training.settings import Settings
    from igb.training.trainer import Hook, Trainer

__all__ = ["Architecture", "Batch", "Hook", "Result", "Settings", "Trainer", "train"]

# Imported on first use, so that the command line reads the defaults without loading torch.
_HOMES = {
    "Architecture": "models",
    "Batch": "batch",
    "Hook": "trainer",
    "Result": "run",
    "Settings": "settings",
    "Trainer": "trainer",
    "train": "run",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
