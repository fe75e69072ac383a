"""What a file's numbers are: amplitudes, powers or dB, with or without phases, or real and imaginary parts.

The field `values` says it, as in db or db,deg. Without it the file's names do, unless its numbers disagree.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from chanest.errors import InvalidInputError, concerning, refusal
from chanest.formats.containers.stored import StoredArray, leading_values
from chanest.formats.names import words
from chanest.types import Array

_LEVELS = {
    "amplitude": "linear amplitudes",
    "db": "levels in dB",
    "power": "linear powers",
    "loss": "losses in dB",
}
_TURNS = {"deg": 360.0, "rad": 2 * np.pi}
_LEAST_VALUES = 16


@concerning("values")
def as_amplitudes(array: StoredArray, declared: str | None) -> StoredArray:
    """`array` holds the file's one number, or its first plus j times its second. The result is linear."""
    has_two = array.dtype.kind == "c"
    level, *phase = words(declared or "") or _settled(array)
    if [level, *phase] == (["real", "imag"] if has_two else ["amplitude"]):
        return array
    if level not in _LEVELS or len(phase) != has_two or not {*phase} <= {*_TURNS}:
        forms = ", then deg or rad, as in db,deg; or it is real,imag" * has_two
        raise InvalidInputError(
            f"Each value has {1 + has_two} number(s), so values is amplitude, db, power or loss{forms}."
        )

    def read(index: Any) -> Array:
        numbers = array.read(index)
        with np.errstate(all="ignore"):
            size = numbers.real ** (0.5 if level == "power" else 1)
            size = 10 ** (size / (20 if level == "db" else -20)) if level in ("db", "loss") else size
            turn = np.exp(2j * np.pi / _TURNS[phase[0]] * numbers.imag) if phase else 1
            return np.asarray(size * turn, array.dtype)

    return replace(array, read=read)


def phase_unit(values: Array) -> str:
    """deg or rad, if the imaginary parts fill one turn and never leave it, as phases do. Otherwise ""."""
    phases = values.imag[np.isfinite(values) & (values != 0)]
    gap = max(0.05, 5 / max(len(phases), 1))  # that so many random phases may leave at either end
    for unit, turn in _TURNS.items() if len(phases) >= _LEAST_VALUES else ():
        starts_a_turn = min(abs(phases.min()), abs(phases.min() + turn / 2)) < gap * turn
        if starts_a_turn and (1 - 2 * gap) * turn < np.ptp(phases) < 1.001 * turn:
            return unit
    return ""


def looks_polar(values: Array) -> bool:
    """Whether the pairs look like magnitudes and phases. A magnitude, linear or in dB, keeps its sign."""
    sizes = values.real[np.isfinite(values)]
    return bool(phase_unit(values)) and not sizes.min() < 0 < sizes.max()


def _settled(array: StoredArray) -> list[str]:
    sample = leading_values(array).ravel()
    sizes, (level, *phase) = sample.real[np.isfinite(sample)], array.units or ("",)
    negative = np.count_nonzero(sizes < 0)
    is_mostly_negative = (
        negative > len(sizes) / 2 and np.count_nonzero(sizes > 0) <= len(sizes) // _LEAST_VALUES * 3
    )
    may_be_db = level != "db" and (is_mostly_negative or (negative and (phase or level == "power")))
    levels = ["db", "amplitude"] if may_be_db else []
    if array.dtype.kind != "c":
        if levels:
            ways = {each: f"if they are {_LEVELS[each]}" for each in levels}
            raise refusal("The values are real and largely negative, as levels in dB are.", "values", ways)
        return [level if level in _LEVELS else "amplitude"]
    if not (
        phase
        or looks_polar(sample)
        or (len(sizes) >= _LEAST_VALUES and -200 < sizes.min() < sizes.max() < -3)
    ):
        return ["real", "imag"]
    unit = phase[0] if phase and phase[0] in _TURNS else phase_unit(sample)
    if phase and unit and not levels:
        return [level, unit]
    ways = {
        f"{each},{turn}": f"if they are {_LEVELS[each]} and phases in {turn}"
        for each in levels[:1] or ([level] if phase else ["amplitude", "db"])
        for turn in ([unit] if unit else _TURNS)
    }
    ways["real,imag"] = "if they are real and imaginary parts after all"
    raise refusal(
        "The values look like magnitudes and phases, but the file does not give their units.", "values", ways
    )
