"""What goes with an estimate request, and what comes back."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from chanest.array_library import is_tensor, on_host
from chanest.errors import InvalidInputError
from chanest.types import Array, Channels, Reals

EXTRAS = ("error_variance", "responsibilities", "noise_covariance", "measurements", "llr")


class Options(TypedDict, total=False):
    """The keywords of an estimate, for a server and a local model alike. `Model.estimate` describes each.

    Values may come as a .mat file holds them: a number as 1 x 1, a vector as a matrix, indices as floats.
    """

    noise_variance: ArrayLike | None
    snr_db: ArrayLike | None
    method: str | None
    observed: ArrayLike | None
    observed_subcarriers: ArrayLike | None
    observed_symbols: ArrayLike | None
    symbols: ArrayLike | None
    pilots: ArrayLike | None
    observation_matrix: ArrayLike | None
    noise_covariance: ArrayLike | None
    first_subcarrier: ArrayLike | None
    subcarrier_spacing_hz: ArrayLike | None
    symbol_interval_s: ArrayLike | None
    bundle_subcarriers: ArrayLike | None
    modulation: str | Sequence[str] | None
    data: ArrayLike | None


@dataclass(frozen=True, eq=False)
class Estimate:
    """An answer. Every array has a leading sample axis if y had one, and y's precision.

    Attributes:
        h: The channels, (sample[, layer], antenna[, symbol][, subcarrier]).
        noise_variance: As estimated or given: one value, or (sample,) if they differ. Of coloured noise, its
            mean. None if `ls` needed none.
        error_variance: E[|h − ĥ|² | y] of every coefficient, shaped like `h`.
        responsibilities: p(k | y), (sample, component).
        unexplained_share: The share of the samples that the model did not explain, so that the estimate fell
            back toward y. None for the methods that do not check.
        noise_covariance: The noise and interference that were found, (sample, block, antenna, antenna), for
            each 12 subcarriers from y's first.
        measurements: Each (sample, layer). `rsrp` is the mean of |h|² over the antennas and the allocation,
            and `sinr_db` is that over the mean noise and interference of one antenna. `timing_offset_s` is
            the mean delay, positive if late, and `frequency_offset_hz` the mean Doppler shift, positive if
            the phase advances. `delay_spread_s` and `doppler_spread_hz` are the standard deviations.
        llr: log P(1) / P(0) of the data's bits, (sample, layer, symbol, subcarrier, bit), in the order of
            TS 38.211 §5.1. Zero where there is no data.
    """

    h: Channels
    noise_variance: float | Reals | None = None
    error_variance: Reals | None = None
    responsibilities: Reals | None = None
    unexplained_share: float | None = None
    noise_covariance: Channels | None = None
    measurements: dict[str, Reals] | None = None
    llr: Reals | None = None


def given_options(options: Mapping[str, Any], include: str | Iterable[str] = ()) -> dict[str, Any]:
    """Those that are set: `method` as a word, `include` and `modulation` as words, the rest as arrays."""
    if unknown := sorted(options.keys() - Options.__optional_keys__):
        advice = f"Choose from {', '.join(Options.__annotations__)}; estimate_in_full also takes include."
        raise InvalidInputError(f"No option is named {unknown[0]!r}. {advice}", fields=unknown[:1])
    given: dict[str, Any] = {}
    for name, value in options.items():
        if value is not None and name in ("method", "modulation"):
            given[name] = str(value).strip().lower() if name == "method" else words_of(value)
        elif value is not None:
            given[name] = as_array(value, name)
    if words := words_of(include):
        given["include"] = words
    return given


def words_of(text: Any) -> tuple[str, ...]:
    """The words in a text or in several, in lower case. Commas and spaces part them."""
    joined = text if isinstance(text, str) else ",".join(map(str, text if np.iterable(text) else [text]))
    return tuple(joined.lower().replace(",", " ").split())


def as_array(value: ArrayLike, name: str) -> Array:
    """`value` as an array of numbers, or of records such as (real, imag)."""
    try:
        array = on_host(value) if is_tensor(value) else np.asarray(value)
    except ValueError:
        raise InvalidInputError(f"{name} must be a rectangular array of numbers.", fields=[name]) from None
    except TypeError:
        raise InvalidInputError(
            f"{name} has a type that NumPy lacks, such as bfloat16. Give float32.", fields=[name]
        ) from None
    if array.dtype.kind not in "biufc" and not array.dtype.names:
        raise InvalidInputError(f"{name} must hold numbers only, not text or nulls.", fields=[name])
    return array
