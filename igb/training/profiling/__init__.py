"""Time real training steps, and say what holds them back."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from igb.training.profiling.compare import profile
    from igb.training.profiling.outputs import Outputs
    from igb.training.profiling.result import Profile, Run

__all__ = ["Outputs", "Profile", "Run", "profile"]

# Imported on first use, so that the command line reads the defaults at once.
_HOMES = {"Outputs": "outputs", "Profile": "result", "Run": "result", "profile": "compare"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
