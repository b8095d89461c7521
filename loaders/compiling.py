"""How kernels are compiled: cached on disk, and without the GIL so that threads overlap."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numba.extending

F = TypeVar("F", bound=Callable[..., object])


def kernel(function: F) -> F:
    """Compile a function on its first call. Indices are not checked: it must check its own."""
    return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def inlined(function: F) -> F:
    """Compile a function into the kernels that call it."""
    return cast(F, numba.njit(inline="always", error_model="numpy")(function))


def intrinsic(definition: Callable[..., object]) -> Callable[..., Any]:
    """Define an operation in LLVM's terms. Callers leave out the first parameter."""
    return cast(Callable[..., Any], numba.extending.intrinsic(definition))
