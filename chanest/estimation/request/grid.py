"""Which symbols and subcarriers a request's y holds, and which of y's axes is which."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from chanest.array_library import library_of
from chanest.errors import InvalidInputError, LimitExceededError, Suggestion
from chanest.estimation.observation import SINGLE, Numerology, Sampling, Sent
from chanest.estimation.options import Options
from chanest.estimation.request import checks
from chanest.estimation.request.sent import read_sent
from chanest.types import Channels, Indices

MAX_SYMBOLS, MAX_OBSERVED_SYMBOLS = 1024, 256
MAX_SUBCARRIERS = 2**16
_TIME_OPTIONS = ("observed_symbols", "symbols", "pilots")


@dataclass(frozen=True, eq=False)
class Grid:
    """y with all four axes, its symbols and subcarriers ascending.

    Attributes:
        y: (sample, observation, pilot symbol, pilot subcarrier).
        symbols, subcarriers: Which ones those are.
        subcarrier_order: Where each of its subcarriers stood in the user's y.
        has_samples: Whether the user's y had a sample axis.
        has_symbols: Whether the answer has a symbol axis.
        sent: What each layer sent on those symbols, if that was given.
    """

    y: Channels
    symbols: Sampling
    subcarriers: Sampling
    subcarrier_order: Indices
    has_samples: bool
    has_symbols: bool
    sent: Sent | None = None


def read_grid(y: Channels, options: Options, width: int, channel_shape: tuple[int, ...]) -> Grid:
    """For a model of `channel_shape`, and `width` observations of its antennas."""
    if len(channel_shape) == 1:
        return _narrowband(y, options, width)
    size, own_symbols = channel_shape[-1], channel_shape[1] if len(channel_shape) == 3 else None
    sent, symbols = read_sent(options, len(y) if y.ndim == 4 else 1, MAX_SYMBOLS), None
    if sent is not None:
        size = sent.pilots.shape[3]
    if (listed := options.get("observed_subcarriers")) is not None:
        subcarriers = checks.indices(listed, "observed_subcarriers", size or MAX_SUBCARRIERS)
        size = size or int(subcarriers.max()) + 1
    else:
        subcarriers = np.arange(size := size or y.shape[-1])  # a model without a band of its own takes y's
    if size > MAX_SUBCARRIERS:
        raise LimitExceededError(
            f"y has {size:,} subcarriers, over the limit of {MAX_SUBCARRIERS:,}.", fields=["y"]
        )
    if (listed := options.get("observed_symbols")) is not None:
        symbols = checks.indices(listed, "observed_symbols", MAX_SYMBOLS)
    if sent is not None:
        symbols = np.arange(sent.pilots.shape[2])
    elif symbols is None and own_symbols and options.get("symbols") is None:
        symbols = np.arange(own_symbols)

    has_symbols = any(options.get(name) is not None for name in _TIME_OPTIONS)
    is_slot = y.ndim == 4 or (symbols is not None and y.shape == (width, len(symbols), len(subcarriers)))
    if has_symbols or is_slot or (own_symbols and size == 1 and y.shape[-1] == own_symbols):
        y, has_samples = _slots(y, options, width, symbols, len(subcarriers))
    else:
        y, has_samples = _snapshots(y, options, width, len(subcarriers))
        return _sorted(y, SINGLE.pilots, 1, subcarriers, size, has_samples, has_symbols=False)
    symbols = np.arange(y.shape[2]) if symbols is None else symbols
    count = _symbol_count(options, int(symbols.max()) + 1, own_symbols if sent is None else None)
    if sent is not None and sent.is_data is None:
        symbols = np.flatnonzero(sent.pilots.any(axis=(0, 1, 3)))
        y, sent = library_of(y).take(y, symbols, axis=2), Sent(sent.pilots[:, :, symbols])
    elif sent is not None and count > len(symbols):
        raise InvalidInputError(
            "With modulation, h covers the symbols of y. Leave symbols out.", fields=["symbols"]
        )
    if len(symbols) > MAX_OBSERVED_SYMBOLS:
        raise LimitExceededError(
            f"y holds {len(symbols):,} observed symbols, over the limit of {MAX_OBSERVED_SYMBOLS}. "
            "Send shorter slots.",
            fields=["y"],
        )
    return _sorted(y, symbols, count, subcarriers, size, has_samples, True, sent)


def _sorted(
    y: Channels,
    symbols: Indices,
    symbol_count: int,
    subcarriers: Indices,
    subcarrier_count: int,
    has_samples: bool,
    has_symbols: bool,
    sent: Sent | None = None,
) -> Grid:
    for axis, listed in ((2, symbols), (3, subcarriers)):
        if (np.diff(listed) < 0).any():
            y = library_of(y).take(y, np.argsort(listed), axis=axis)
    in_time = Sampling(np.sort(symbols), symbol_count)
    in_band = Sampling(np.sort(subcarriers), subcarrier_count)
    return Grid(y, in_time, in_band, np.argsort(subcarriers), has_samples, has_symbols, sent)


def _narrowband(y: Channels, options: Options, width: int) -> Grid:
    """MATLAB writes one vector as a column."""
    for name in ("observed_subcarriers", *_TIME_OPTIONS, *Numerology._fields, "modulation", "data"):
        if options.get(name) is not None:
            raise InvalidInputError(
                f"{name} needs a wideband model, and this one is narrowband. "
                "Fit channels that have a subcarrier or a symbol axis.",
                fields=[name],
            )
    if y.shape not in ((width,), (width, 1)) and y.shape[1:] != (width,):
        advice = " Transpose it, without conjugating." if y.ndim == 2 and len(y) == width else ""
        raise _shape_error(y, _antennas_said(options, width), f"(sample, {width}) or one vector.{advice}")
    return Grid(y.reshape(-1, width, 1, 1), SINGLE, SINGLE, SINGLE.pilots, y.ndim > 1, has_symbols=False)


def _snapshots(y: Channels, options: Options, width: int, subcarriers: int) -> tuple[Channels, bool]:
    """With whether y had a sample axis. MATLAB drops a last axis of length 1."""
    shape = width, subcarriers
    if shape not in (y.shape, y.shape[1:], (*y.shape[1:], 1)):
        advice = " Swap its last two axes." if y.shape[-2:] == shape[::-1] else ""
        said = f"{_antennas_said(options, width)} and {_subcarriers_said(options, subcarriers)}"
        raise _shape_error(y, said, f"(sample, {width}, {subcarriers}), or {shape} for one sample.{advice}")
    return y.reshape(-1, width, 1, subcarriers), y.shape != shape


def _slots(
    y: Channels, options: Options, width: int, listed: Indices | None, subcarriers: int
) -> tuple[Channels, bool]:
    """The same with symbols. An axis of one symbol or one subcarrier may be missing."""
    symbols = len(listed) if listed is not None else y.shape[-2 if y.ndim > 2 and subcarriers > 1 else -1]
    symbols = y.shape[2] if listed is None and y.ndim == 4 else symbols
    shape = width, symbols, subcarriers
    squeezed = (width, *(size for size in shape[1:] if size > 1))
    if y.shape != shape and y.shape[1:] not in (shape, squeezed) and y.shape != squeezed:
        source = next(
            (name for name in ("pilots", "observed_symbols") if options.get(name) is not None), None
        )
        said_of_time = f", {source} has {symbols} symbols" if source else f", {symbols} symbols"
        said = _antennas_said(options, width) + (said_of_time if listed is not None else "")
        advice = " If y holds only some symbols, list them in observed_symbols." if source is None else ""
        form = f"(sample, {width}, {'symbol' if listed is None else symbols}, {subcarriers}).{advice}"
        raise _shape_error(y, f"{said} and {_subcarriers_said(options, subcarriers)}", form)
    return y.reshape(-1, *shape), y.shape != shape and y.shape[1:] in (shape, squeezed)


def _symbol_count(options: Options, observed: int, own_symbols: int | None) -> int:
    """How many symbols the estimate covers, given one more than the last `observed`."""
    if (asked := options.get("symbols")) is None:
        return max(observed, own_symbols or 0)
    counts = checks.real_vector(asked, "symbols")
    if len(counts) != 1 or counts[0] % 1:
        raise InvalidInputError(
            "symbols is one whole number: how many symbols, from zero, h covers.", fields=["symbols"]
        )
    if counts[0] > MAX_SYMBOLS:
        raise LimitExceededError(
            f"symbols is {counts[0]:,.0f}, over the limit of {MAX_SYMBOLS:,}.", fields=["symbols"]
        )
    if counts[0] < observed:
        raise InvalidInputError(
            f"symbols is {counts[0]:.0f}, but y reaches symbol {observed - 1}.",
            suggestions=[Suggestion("symbols", str(observed), "or more")],
        )
    return int(counts[0])


def read_numerology(options: Options) -> Numerology:
    values: dict[str, Any] = {}
    for name in Numerology._fields:
        if (given := options.get(name)) is None:
            continue
        value, is_count = checks.real_vector(given, name), not name.endswith(("_hz", "_s"))  # type: ignore[arg-type]
        least, most = (name != "first_subcarrier", MAX_SUBCARRIERS) if is_count else (1e-12, 1e12)
        if len(value) != 1 or not least <= value[0] <= most or (is_count and value[0] % 1):
            kind = "whole number" if is_count else "number"
            raise InvalidInputError(f"{name} is one {kind} from {least:g} to {most:g}.", fields=[name])
        values[name] = int(value[0]) if is_count else float(value[0])
    return Numerology(**values)


def _antennas_said(options: Options, width: int) -> str:
    if options.get("observed") is not None:
        return f"observed lists {width} antennas"
    if options.get("observation_matrix") is not None:
        return f"observation_matrix has {width} rows"
    return f"the model has {width} antennas"


def _subcarriers_said(options: Options, subcarriers: int) -> str:
    if options.get("pilots") is not None:
        return f"{subcarriers} subcarriers, as pilots has"
    is_listed = options.get("observed_subcarriers") is not None
    return f"observed_subcarriers lists {subcarriers}" if is_listed else f"{subcarriers} subcarriers"


def _shape_error(y: Channels, said: str, form: str) -> InvalidInputError:
    return InvalidInputError(f"y has shape {tuple(y.shape)}, but {said}: it must be {form}", fields=["y"])
