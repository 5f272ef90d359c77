"""How numeric kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile on first call and cache on disk. Division by zero follows numpy, not Python."""
    return cast(F, numba.njit(cache=True, error_model="numpy")(function))
