"""How numeric kernels are compiled: on first call, with division by zero as in numpy, not Python.

To shorten that call, kernels use the built-in `sum`, since numpy's is slow to compile, and seldom pass each
other constants, since numba compiles a function again for each.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """A function that Python or other kernels call. It is cached on disk."""
    return _compiled(function, cache=True, _nrt=True)


def in_place(function: F) -> F:
    """A kernel that makes no array. It counts no references, which is much of a small loop's time."""
    return _compiled(function, cache=True, _nrt=False)


def subroutine(function: F) -> F:
    """One that makes no array and that only kernels call. With no entry for Python, it compiles sooner."""
    return _compiled(function, _nrt=False, no_cpython_wrapper=True, forceinline=True)


def _compiled(function: F, **options: bool) -> F:
    return cast(F, numba.njit(error_model="numpy", no_cfunc_wrapper=True, **options)(function))
