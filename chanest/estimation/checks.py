"""Turns the raw values of a request into clean arrays, or says what is wrong with them."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from chanest.errors import InvalidInputError
from chanest.estimation.options import EXTRAS, EstimateOptions
from chanest.formats.arrays import as_complex
from chanest.types import Array, Channels, Reals

MAX_SNR_DB = 300
MAX_AMPLITUDE_RATIO = 1e15
"""How far above the training data's amplitude y or the noise may lie before it is surely a mistake."""


def numbers(value: ArrayLike, field: str) -> Array:
    try:
        array = np.asarray(value)
    except ValueError:
        raise InvalidInputError(f"{field} must be a rectangular array of numbers.") from None
    if array.dtype.kind not in "iufc":
        raise InvalidInputError(f"{field} must hold numbers only, not text, booleans or nulls.")
    if array.size == 0:
        raise InvalidInputError(f"{field} is empty, with shape {array.shape}.")
    return array


def require_finite(array: Array, field: str) -> None:
    finite = np.isfinite(array)
    if not finite.all():
        place = f" at index {[int(i) for i in np.unravel_index(finite.argmin(), array.shape)]}"
        raise InvalidInputError(f"{field} holds NaN or infinity{place if array.size > 1 else ''}.")


def real_vector(value: ArrayLike, field: str) -> Reals:
    """A number, or a vector in any orientation, as a float64 vector."""
    array = numbers(value, field)
    if array.size != max(array.shape, default=1):
        raise InvalidInputError(f"{field} must be a number or a vector, not of shape {array.shape}.")
    array = array.ravel()
    require_finite(array, field)
    if array.dtype.kind == "c" and array.imag.any():
        raise InvalidInputError(f"{field} must be real, not complex.")
    return array.real.astype(np.float64)


def complex_matrix(value: ArrayLike, field: str) -> Channels:
    """A real or complex matrix, or a real array whose third axis is (real, imaginary)."""
    array = numbers(value, field)
    if array.ndim == 3 and array.shape[2] == 2:
        array = as_complex(array, field)
    if array.ndim > 2:
        raise InvalidInputError(f"{field} must be a matrix, not of shape {array.shape}.")
    require_finite(array, field)
    return np.atleast_2d(array).astype(np.complex128, order="C")


def complex_samples(value: ArrayLike, power: float) -> Channels:
    """y as a finite, contiguous complex array, single precision if it was so. `power` is the model's."""
    array = numbers(value, "y")
    is_single = array.dtype.char in "efF"
    y: Channels = np.ascontiguousarray(array, dtype=np.complex64 if is_single else np.complex128)
    parts = y.view(y.real.dtype)
    peak = max(float(parts.max()), -float(parts.min()))
    if not np.isfinite(peak):
        require_finite(y, "y")
    if peak > min(MAX_AMPLITUDE_RATIO * power**0.5, float(np.finfo(y.dtype).max) ** 0.9):
        raise InvalidInputError(
            f"y reaches {peak:.3g}, too large to compute with: the model was fitted to channels of "
            f"amplitude {power**0.5:.3g}. Send y in the units of the training data."
        )
    return y


def indices(value: ArrayLike, field: str, count: int) -> NDArray[np.intp]:
    """Distinct zero-based indices below `count`."""
    if isinstance(value, np.ndarray) and value.dtype == bool:
        raise InvalidInputError(f"{field} must list zero-based indices, not a mask of booleans.")
    vector = real_vector(value, field)
    if (vector != np.round(vector)).any():
        raise InvalidInputError(f"{field} must hold whole numbers: zero-based indices.")
    if len(outside := vector[(vector < 0) | (vector >= count)]):
        raise InvalidInputError(
            f"{field} holds {outside[0]:g}, out of range. Indices are zero-based, from 0 to {count - 1}."
        )
    chosen = vector.astype(np.intp)
    if (uses := np.bincount(chosen)).max() > 1:
        raise InvalidInputError(f"{field} holds the repeated index {uses.argmax()}. List each index once.")
    return chosen


def noise_variances(options: EstimateOptions, samples: int, power: float) -> Reals | None:
    """σ² from `noise_variance` or `snr_db`, of length 1 or `samples`. None if neither is given."""
    given = [f for f in ("noise_variance", "snr_db", "noise_covariance") if getattr(options, f) is not None]
    if len(given) > 1:
        raise InvalidInputError(f"{' and '.join(given)} each set the noise level. Give only one.")
    if options.noise_variance is not None:
        variances = real_vector(options.noise_variance, "noise_variance")
        if variances.min() < 0:
            raise InvalidInputError(
                f"noise_variance is negative ({variances.min():g}). It is a linear power; for dB use snr_db."
            )
        if variances.max() > MAX_AMPLITUDE_RATIO**2 * power:
            raise InvalidInputError(
                f"noise_variance is {variances.max():.3g}, too large to compute with: the model was fitted "
                f"to channels of power {power:.3g}. Give it in the units of y."
            )
    elif options.snr_db is not None:
        snr_db = real_vector(options.snr_db, "snr_db")
        if np.abs(snr_db).max() > MAX_SNR_DB:
            raise InvalidInputError(f"snr_db must lie between -{MAX_SNR_DB} and {MAX_SNR_DB}.")
        variances = power / 10 ** (snr_db / 10)
    else:
        return None
    if len(variances) not in (1, samples):
        raise InvalidInputError(
            f"{given[0]} has {len(variances)} values, but y has {samples} samples. "
            "Give one, or one per sample."
        )
    return variances


def chosen_method(options: EstimateOptions, methods: tuple[str, ...]) -> str:
    """The method asked for, or the model's own."""
    if options.method is None:
        return methods[0]
    if options.method not in methods:
        raise InvalidInputError(
            f"method {options.method[:40]!r} is not one of this model's: {', '.join(methods)}."
        )
    return options.method


def extras(options: EstimateOptions, method: str, offered: tuple[str, ...]) -> tuple[str, ...]:
    """`include`, checked against what `method` can give."""
    for name in options.include:
        if name not in EXTRAS:
            raise InvalidInputError(f"include may hold {' and '.join(EXTRAS)}, not {name[:40]!r}.")
        if name not in offered:
            raise InvalidInputError(f"include asks for {name}, which the method {method} does not give.")
    return tuple(options.include)
