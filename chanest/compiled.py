"""The one way in which a loop is compiled with numba."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar, overload

import numba
from numba.core.compiler_lock import global_compiler_lock

Function = TypeVar("Function", bound=Callable[..., Any])

if hasattr(os, "register_at_fork"):  # a child would wait for ever for another thread's compilation
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


@overload
def compiled(function: Function, /) -> Function: ...
@overload
def compiled(*, cache: bool = True, **options: Any) -> Callable[[Function], Function]: ...
def compiled(function: Any = None, /, *, cache: bool = True, **options: Any) -> Any:
    """`numba.njit` with these `options`, as `@compiled` or `@compiled(fastmath=True)`. It releases the GIL.

    The machine code is kept on disk if numba finds a folder that it can write to. If it finds none, each
    process compiles the function anew. A function that only other compiled ones call needs no `cache`.
    """
    if function is None:
        return partial(compiled, cache=cache, **options)
    options = {"nogil": True} | options
    with suppress(RuntimeError):  # numba's "no locator available"
        return numba.njit(cache=cache, **options)(function)
    return numba.njit(**options)(function)
