"""Frequencies and times as people type them: 3.5e9, or 3.5 GHz."""

import math
import re

from chanest.errors import InvalidInputError

HERTZ = {"hz": 1.0, "khz": 1e3, "mhz": 1e6, "ghz": 1e9, "thz": 1e12}
SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "ps": 1e-12}

_USUAL = {
    "carrier_hz": (HERTZ, 1e6, 1e15, "3.5e9 or 3.5 GHz"),
    "subcarrier_spacing_hz": (HERTZ, 1e3, 1e11, "30e3 or 30 kHz"),
    "symbol_interval_s": (SECONDS, 1e-10, 0.02, "35.7e-6 or 35.7 us"),
}
"""For each field: its units, the range in which a bare number is believed, and an example."""


def in_si_units(field: str, given: object) -> float | None:
    """The value of one of these fields. A bare number that only makes sense in another unit is refused."""
    if given is None or not (text := str(given).strip().casefold().replace("μ", "u")):
        return None
    units, lowest, highest, example = _USUAL[field]
    match = re.fullmatch(r"\+?((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)\s*([a-z]*)", text[:100])
    value = float(f"{float(match[1]) * units.get(match[2], not match[2]):.15g}") if match else 0
    if not match or not 0 < value < math.inf:
        raise InvalidInputError(f"{field} must be a positive number, such as {example}.", fields=[field])
    if not match[2] and not lowest <= value <= highest:
        unit = "Hz" if units is HERTZ else "s"
        raise InvalidInputError(
            f"{field} is {value:g} {unit}, which is unusual for a radio link. Write it as in {example}. "
            f"If it is right, write {value:g} {unit} with the unit.",
            fields=[field],
        )
    return value
