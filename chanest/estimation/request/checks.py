"""Turns the raw values of a request into clean arrays, or says what is wrong with them."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from chanest.array_library import library_of, on_host, real_parts
from chanest.errors import InvalidInputError
from chanest.estimation.options import Options, as_array
from chanest.formats.arrays import as_complex, real_values_error
from chanest.types import Array, Channels, Indices, Reals

MATRIX_GAIN_RANGE = 1e12
"""How far from 1 the largest entry of an observation matrix may lie, either way."""
MAX_AMPLITUDE_RATIO = 1e15
"""How far above the training data's amplitude y or the noise may lie before it must be a mistake."""
_LARGEST = {np.dtype(dtype).itemsize: float(np.finfo(dtype).max) for dtype in (np.float32, np.float64)}


def numbers(value: ArrayLike, field: str) -> Array:
    """`value` as an array of real or complex numbers that is not empty."""
    array = as_array(value, field)
    if array.dtype.kind not in "iufc":
        raise InvalidInputError(
            f"{field} must hold numbers only, not text, booleans or nulls.", fields=[field]
        )
    if array.size == 0:
        raise InvalidInputError(f"{field} is empty, with shape {array.shape}.", fields=[field])
    return array


def require_finite(array: Array, field: str) -> None:
    finite = np.isfinite(array)
    if not finite.all():
        place = f" at index {[int(i) for i in np.unravel_index(finite.argmin(), array.shape)]}"
        raise InvalidInputError(
            f"{field} holds NaN or infinity{place if array.size > 1 else ''}.", fields=[field]
        )


def real_array(value: ArrayLike, field: str) -> Reals:
    array = numbers(value, field)
    require_finite(array, field)
    if array.dtype.kind == "c" and array.imag.any():
        raise InvalidInputError(f"{field} must be real, not complex.", fields=[field])
    return array.real.astype(np.float64)


def real_vector(value: ArrayLike, field: str) -> Reals:
    """A number, or a vector in any orientation, as a float64 vector."""
    array = real_array(value, field)
    if array.size != max(array.shape, default=1):
        raise InvalidInputError(
            f"{field} must be a number or a vector, not of shape {array.shape}.", fields=[field]
        )
    return array.ravel()


def complex_array(value: ArrayLike, field: str, axes: int) -> Channels:
    """Of `axes` axes or more. A real array with a further last axis of 2 holds (real, imaginary) there."""
    array = numbers(value, field)
    if array.dtype.kind != "c" and array.ndim > axes and array.shape[-1] == 2:
        array = as_complex(array, field)
    require_finite(array, field)
    return array.astype(np.complex128, order="C")


def complex_matrix(value: ArrayLike, field: str) -> Channels:
    matrix = complex_array(value, field, 2)
    if matrix.ndim > 2:
        raise InvalidInputError(f"{field} must be a matrix, not of shape {matrix.shape}.", fields=[field])
    return np.atleast_2d(matrix)


def complex_samples(value: ArrayLike, power: float) -> Channels:
    """y as a finite, contiguous complex array, in single precision if it was so. `power` is the model's."""
    array = numbers(value, "y")
    is_single = array.dtype.char in "efF"
    y: Channels = np.ascontiguousarray(array, dtype=np.complex64 if is_single else np.complex128)
    return _in_range(y, power)


def complex_tensor(y: Any, power: float) -> Channels:
    """The same for a tensor, which stays on its device."""
    xp = library_of(y)
    y = y.detach()
    if not y.is_complex():
        if y.shape[-1:] != (2,):
            raise real_values_error("y", tuple(y.shape))
        parts = xp.ascontiguousarray(
            y, xp.float32 if y.is_floating_point() and y.itemsize <= 4 else xp.float64
        )
        y = xp.complex(parts[..., 0], parts[..., 1])
    if y.numel() == 0:
        raise InvalidInputError(f"y is empty, with shape {tuple(y.shape)}.", fields=["y"])
    return _in_range(xp.ascontiguousarray(xp.atleast_1d(y), xp.complex64 if y.itemsize <= 8 else None), power)


def _in_range(y: Channels, power: float) -> Channels:
    parts = real_parts(y)
    peak = max(float(parts.max()), -float(parts.min()))
    if not math.isfinite(peak):
        require_finite(on_host(y), "y")
    if peak > min(MAX_AMPLITUDE_RATIO * power**0.5, _LARGEST[parts.itemsize] ** 0.9):
        raise InvalidInputError(
            f"y reaches {peak:.3g}, too large to compute with: the model was fitted to channels of "
            f"amplitude {power**0.5:.3g}. Send y in the units of the training data.",
            fields=["y"],
        )
    return y


def indices(value: ArrayLike, field: str, count: int) -> Indices:
    """Distinct zero-based indices below `count`."""
    if isinstance(value, np.ndarray) and value.dtype == bool:
        raise InvalidInputError(
            f"{field} must list zero-based indices, not a mask of booleans.", fields=[field]
        )
    vector = real_vector(value, field)
    if (vector != np.round(vector)).any():
        raise InvalidInputError(f"{field} must hold whole numbers: zero-based indices.", fields=[field])
    if len(outside := vector[(vector < 0) | (vector >= count)]):
        raise InvalidInputError(
            f"{field} holds {outside[0]:g}, out of range. Indices are zero-based, from 0 to {count - 1}.",
            fields=[field],
        )
    chosen = vector.astype(np.intp)
    if (uses := np.bincount(chosen)).max() > 1:
        raise InvalidInputError(
            f"{field} holds the repeated index {uses.argmax()}. List each index once.", fields=[field]
        )
    return chosen


def observation_matrix(options: Options, antennas: int) -> Channels | None:
    """A in y = A h + n, from `observed` or `observation_matrix`. None if it is the identity."""
    observed, given = options.get("observed"), options.get("observation_matrix")
    if observed is not None and given is not None:
        raise InvalidInputError(
            "observed and observation_matrix each say what y holds. Give only one.",
            fields=["observed", "observation_matrix"],
        )
    matrix: Channels
    if observed is not None:
        matrix = np.equal.outer(indices(observed, "observed", antennas), range(antennas)).astype(
            np.complex128
        )
    elif given is not None:
        matrix = complex_matrix(given, "observation_matrix")
        if matrix.shape[1] != antennas:
            raise InvalidInputError(
                f"observation_matrix has shape {matrix.shape}, but needs one column for each of the model's "
                f"{antennas} antennas.",
                fields=["observation_matrix"],
            )
        if not 1 / MATRIX_GAIN_RANGE <= (peak := np.abs(matrix).max()) <= MATRIX_GAIN_RANGE:
            raise InvalidInputError(
                f"The largest entry of observation_matrix is {peak:.3g}. "
                f"It must lie between {1 / MATRIX_GAIN_RANGE:g} and {MATRIX_GAIN_RANGE:g}.",
                fields=["observation_matrix"],
            )
    else:
        return None
    is_identity = len(matrix) == antennas == np.count_nonzero(matrix) and (matrix.diagonal() == 1).all()
    return None if is_identity else matrix
