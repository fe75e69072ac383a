"""Lets one piece of code compute with NumPy's arrays and with torch's tensors.

Such code takes `xp = library_of(y)`, and writes `xp` where it would write `np`. Its arrays are annotated as
NumPy's. torch is imported only once there is a tensor.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np

from chanest.types import Array, Channels, Indices, Reals

Library: TypeAlias = Any
"""The module `numpy`, or a `TorchLibrary` with the same names."""
LOWEST_EXPONENT = -40.0  # well clear of denormal numbers, which are slow


def is_tensor(values: object) -> bool:
    return "torch" in sys.modules and isinstance(values, sys.modules["torch"].Tensor)


def library_of(array: Any) -> Library:
    """The library that computes where `array` lies."""
    if isinstance(array, np.ndarray):
        return np
    from chanest.torch_library import library_on

    return library_on(array.device)


def on_host(array: Any) -> Array:
    return array if isinstance(array, np.ndarray) else np.asarray(array.numpy(force=True))


def moved_to(xp: Library, array: Array, dtype: Any = None) -> Array:
    """`array` where `xp` computes. It is copied only if need be."""
    moved: Array = xp.asarray(on_host(array) if xp is np else array, dtype)
    return moved


def like(values: Array, template: Array) -> Array:
    """Move real or complex `values` to the device of `template`, and give them its precision."""
    if values.dtype is template.dtype and values.device == template.device:
        return values
    xp = library_of(template)
    is_single = template.itemsize == (8 if is_complex(template) else 4)
    if is_complex(values):
        return moved_to(xp, values, xp.complex64 if is_single else xp.complex128)
    return moved_to(xp, values, xp.float32 if is_single else xp.float64)


def single(values: Array) -> Array:
    """Real or complex `values` in single precision."""
    xp = library_of(values)
    narrow: Array = xp.asarray(values, xp.complex64 if is_complex(values) else xp.float32)
    return narrow


def double(values: Array) -> Array:
    """Real or complex `values` in double precision."""
    xp = library_of(values)
    wide: Array = xp.asarray(values, xp.complex128 if is_complex(values) else xp.float64)
    return wide


def times(matrices: Array, values: Channels) -> Channels:
    """Real or complex `matrices` @ complex `values`. Real ones take half the work."""
    product: Channels = (
        matrices @ values if is_complex(matrices) else (matrices @ real_parts(values)).view(values.dtype)
    )
    return product


def phasors(cycles: Reals) -> Channels:
    """exp(2πj · cycles), in single precision."""
    xp = library_of(cycles)
    angles = single(cycles - xp.round(cycles)) * (2 * np.pi)
    waves: Channels = xp.cos(angles) + 1j * xp.sin(angles)
    return waves


def put(target: Array, rows: Indices | slice, values: Array) -> None:
    """target[rows] = values, wherever the values lie."""
    target[rows] = on_host(values) if isinstance(target, np.ndarray) else like(values, target)


def of_samples(values: Any, samples: Indices | slice) -> Any:
    """`values[samples]`, unless they are None or have one row that serves all samples."""
    return values if values is None or len(values) == 1 else values[samples]


def is_complex(array: Any) -> bool:
    return array.dtype.kind == "c" if isinstance(array, np.ndarray) else bool(array.is_complex())


@contextmanager
def unless_memory_runs_out() -> Iterator[None]:
    """Leave the block without an error if the device runs out of memory.

    Only CUDA has an exception class for that.
    """
    try:
        yield
    except RuntimeError as error:
        if "out of memory" not in str(error):
            raise


def real_parts(values: Array) -> Reals:
    """The real and imaginary parts in turn, along a last axis of twice the length."""
    xp = library_of(values)
    whole = xp.ascontiguousarray(values)
    parts: Reals = (
        whole.view(values.real.dtype)
        if xp is np or not is_complex(whole)
        else xp.view_as_real(whole).flatten(-2)
    )
    return parts


def scaled(values: Channels, factors: Reals) -> Channels:
    """Complex `values` times a column of real `factors`, at half the work of a complex product."""
    product: Channels = (real_parts(values) * factors).view(values.dtype)
    return product


def stacked(arrays: list[Reals]) -> Reals:
    """Stack `arrays` along a new first axis."""
    first = arrays[0]
    return np.array(arrays) if isinstance(first, np.ndarray) else library_of(first).stack(arrays)


def squared_magnitudes(values: Channels) -> Reals:
    return values.real**2 + values.imag**2


def row_energies(rows: Channels) -> Reals:
    """Σᵢ |rowᵢ|² of (row, entry) values, in their precision. Beyond its range it is infinite."""
    parts = real_parts(rows)
    if isinstance(parts, np.ndarray):
        with np.errstate(over="ignore"):
            return np.asarray(np.vecdot(parts, parts))
    return library_of(parts).linalg.vector_norm(parts, dim=1) ** 2


def softmax(scores: Reals) -> Reals:
    """exp(scores), scaled to sum to 1 along the last axis."""
    xp = library_of(scores)
    shares: Reals = xp.exp(xp.maximum(scores - xp.amax(scores, axis=-1, keepdims=True), LOWEST_EXPONENT))
    shares /= shares.sum(axis=-1, keepdims=True)
    return shares


def unitary_dft(values: Channels, axes: tuple[int, ...], is_inverse: bool = False) -> Channels:
    import scipy.fft  # here and below, since the client imports this module and needs only NumPy

    fft = scipy.fft if isinstance(values, np.ndarray) else library_of(values).fft
    transformed: Channels = (fft.ifftn if is_inverse else fft.fftn)(values, None, axes, "ortho")
    return transformed


def add_to_rows(total: Reals, rows: Indices, weights: Reals, values: Reals) -> None:
    """total[rows] += weights · values, where a row may be listed many times."""
    if isinstance(total, np.ndarray):
        import scipy.sparse

        summing = scipy.sparse.csc_array((weights, rows, np.arange(len(rows) + 1)), (len(total), len(rows)))
        total += summing @ values
    else:
        total.index_put_((rows,), weights[:, None] * values, accumulate=True)
