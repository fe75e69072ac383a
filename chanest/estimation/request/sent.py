"""What a request says its layers sent: `pilots`, and `modulation` and `data` for the rest of the slot."""

import numpy as np
from numpy.typing import ArrayLike

from chanest.array_library import squared_magnitudes
from chanest.errors import InvalidInputError, LimitExceededError
from chanest.estimation.observation import Sent
from chanest.estimation.options import Options, as_array, words_of
from chanest.estimation.receiver.plan import BLOCK
from chanest.estimation.receiver.symbols import BITS
from chanest.estimation.request import checks
from chanest.formats.arrays import as_complex
from chanest.types import Channels, Mask

MAX_LAYERS = 64


def read_sent(options: Options, samples: int, most_symbols: int) -> Sent | None:
    """Over all symbols of the slot. None without `pilots`."""
    pilots, modulation, data = options.get("pilots"), options.get("modulation"), options.get("data")
    if data is not None and modulation is None:
        raise InvalidInputError(
            "data says where the modulation was sent. Give modulation too.", fields=["modulation"]
        )
    if pilots is None:
        if modulation is not None:
            raise InvalidInputError(
                "modulation needs pilots, and the whole received grid as y.", fields=["pilots"]
            )
        return None
    for name in ("observed_symbols", "observed_subcarriers"):
        if options.get(name) is not None:
            raise InvalidInputError(
                f"With pilots, y is the whole received grid. Leave {name} out.", fields=[name]
            )
    sent = read_pilots(pilots, samples, most_symbols)
    if modulation is None:
        return Sent(sent)
    names = tuple(word.replace("-", "") for word in words_of(modulation))
    if not set(names) <= BITS.keys() or len(names) not in (1, sent.shape[1]):
        raise InvalidInputError(
            f"modulation must be one of {', '.join(BITS)}, for all layers or for each of the "
            f"{sent.shape[1]}, not {','.join(names)[:60]!r}.",
            fields=["modulation"],
        )
    is_data = _usual_data(sent != 0) if data is None else _read_data(data, sent, samples)
    return Sent(sent, is_data, names * (sent.shape[1] // len(names)))


def read_pilots(given: ArrayLike, samples: int, most_symbols: int) -> Channels:
    """(sample or 1, layer, symbol, subcarrier)."""
    pilots = checks.numbers(given, "pilots")
    if pilots.dtype.kind != "c":
        pilots = as_complex(pilots, "pilots") if pilots.ndim > 3 and pilots.shape[-1] == 2 else pilots + 0j
    if pilots.ndim < 3 or pilots.shape[:-3] not in ((), (1,), (samples,)):
        raise InvalidInputError(
            f"pilots has shape {pilots.shape}, but must be (layer, symbol, subcarrier), or that for each "
            f"of y's {samples} sample(s), with zeros where a layer sends no pilot.",
            fields=["pilots"],
        )
    if pilots.shape[-3] > MAX_LAYERS or pilots.shape[-2] > most_symbols:
        raise LimitExceededError(
            f"pilots has shape {pilots.shape}, over the limit of {MAX_LAYERS} layers and "
            f"{most_symbols:,} symbols.",
            fields=["pilots"],
        )
    is_sent = pilots != 0
    with np.errstate(over="ignore", invalid="ignore"):
        powers = squared_magnitudes(pilots[is_sent])
    if len(silent := np.flatnonzero(~is_sent.any(axis=(-2, -1)).reshape(-1, pilots.shape[-3]).any(axis=0))):
        raise InvalidInputError(
            f"Layer {silent[0]} (counting from 0) has no pilot. Leave it out of pilots.", fields=["pilots"]
        )
    if not checks.MATRIX_GAIN_RANGE**-2 <= powers.min() <= powers.max() <= checks.MATRIX_GAIN_RANGE**2:
        checks.require_finite(pilots, "pilots")
        raise InvalidInputError(
            f"Each pilot must be exactly zero, or of a size between {1 / checks.MATRIX_GAIN_RANGE:g} and "
            f"{checks.MATRIX_GAIN_RANGE:g}.",
            fields=["pilots"],
        )
    return pilots.reshape(-1, *pilots.shape[-3:])


def _usual_data(is_pilot: Mask) -> Mask:
    """Every symbol that holds no pilot, on the resource blocks of the layer's nearest pilots."""
    symbols, size = is_pilot.shape[2:]
    blocks = np.logical_or.reduceat(is_pilot, np.arange(0, size, BLOCK), axis=3)
    # A hop's pilots come early in it, so an earlier symbol is the nearer up to twice the distance.
    lags = np.subtract.outer(np.arange(symbols), np.arange(symbols))
    distances = np.where(
        np.asarray(blocks.any(axis=3))[:, :, None], np.maximum(lags, -2.0 * lags + 0.5), np.inf
    )
    nearest = np.take_along_axis(blocks, distances.argmin(axis=3)[..., None], axis=2)
    return np.asarray(nearest.repeat(BLOCK, axis=3)[..., :size] & ~is_pilot.any(axis=(1, 3), keepdims=True))


def _read_data(given: ArrayLike, pilots: Channels, samples: int) -> Mask:
    data = as_array(given, "data")
    if data.shape not in (pilots.shape[1:], (1, *pilots.shape[1:]), (samples, *pilots.shape[1:])):
        raise InvalidInputError(
            f"data has shape {data.shape}, but must have that of pilots, {pilots.shape[1:]}.", fields=["data"]
        )
    is_data = data.reshape(-1, *pilots.shape[1:]) != 0
    if (is_data != data).any():
        raise InvalidInputError(
            "data must hold booleans, or 0 and 1: where each layer sent data.", fields=["data"]
        )
    if (is_data & (pilots != 0)).any():
        raise InvalidInputError("data marks an element on which the same layer has a pilot.", fields=["data"])
    return np.asarray(is_data)
