"""The quantities of a path table, their units, and how a header or an upload declares them.

A header such as `delay_ns` or `Delay (ns)` says both. Anything else is declared in two upload fields:
`columns=delay=tau,aod=phi_tx` names a header or a column's number, and `units=delay=ns,angles=deg` the units.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from chanest.errors import InvalidInputError, Suggestion, concerning
from chanest.formats.containers.stored import shown
from chanest.formats.names import is_plain, words
from chanest.quantities import SECONDS

_ANGLE = {"deg": math.pi / 180, "rad": 1.0}
_POWER = dict.fromkeys(("db", "dbm", "dbw", "linear", "w", "mw", "amplitude"), 1.0)
_COUNT = {"": 1.0}

QUANTITIES: dict[str, tuple[str, dict[str, float]]] = {
    "snapshot": ("snapshot", _COUNT),
    "delay": ("delay_s", SECONDS | {"m": 1 / 299_792_458}),
    "power": ("power_db", _POWER),
    "loss": ("power_db", {"db": -1.0}),
    "aod": ("aod_rad", _ANGLE),
    "eod": ("eod_rad", _ANGLE),
    "zod": ("eod_rad", _ANGLE),
    "aoa": ("aoa_rad", _ANGLE),
    "eoa": ("eoa_rad", _ANGLE),
    "zoa": ("eoa_rad", _ANGLE),
    "distance": ("distance_m", {"m": 1.0, "mm": 1e-3, "cm": 1e-2, "km": 1e3}),
    "time": ("time_s", SECONDS),
    "phase": ("phase_rad", _ANGLE),
    "doppler": ("doppler_hz", {"hz": 1.0, "khz": 1e3}),
    "true_cluster": ("true_cluster", _COUNT),
}
"""For each quantity, its field in a path set and the factor from each of its units to that field's."""
DIRECTIONS = ("aod", "eod", "zod", "aoa", "eoa", "zoa")
_SPELLINGS = {
    "degree": "deg",
    "degrees": "deg",
    "radian": "rad",
    "radians": "rad",
    "lin": "linear",
    "sec": "s",
}
_TAP_SPACING = re.compile(r"(\d+\.?\d*(?:e[+-]?\d{1,2})?) ?(\D+)")
_MAX_DECLARATION = 4096
_MAX_OFFERED_COLUMNS = 100


@dataclass(frozen=True)
class Column:
    index: int
    header: str
    quantity: str
    unit: str
    is_declared: bool = False
    """Whether the upload gave the unit, rather than the file."""

    @property
    def field(self) -> str:
        return QUANTITIES[self.quantity][0]

    @property
    def factor(self) -> float:
        units = QUANTITIES[self.quantity][1]
        taps = _TAP_SPACING.fullmatch(self.unit)
        return float(taps[1]) * units[taps[2]] if taps else units[self.unit]

    @property
    def read_as(self) -> str:
        return f"{self.quantity}_{self.unit}".rstrip("_")


@dataclass(frozen=True)
class Declaration:
    """The upload's `columns` and `units`, by quantity."""

    headers: dict[str, str] = field(default_factory=dict)
    """An empty header leaves the quantity out."""
    units: dict[str, str] = field(default_factory=dict)
    named_units: dict[str, str] = field(default_factory=dict)
    """Those of `units` that were given in `columns`, as in delay_ns=tau."""

    @classmethod
    def parse(cls, columns: str | None, units: str | None) -> Self:
        declared, for_all_angles = cls(), {}
        with concerning("units"):
            for name, unit in pairs(units, "units", "delay=ns,power=db,angles=deg"):
                if plain(name) == "angles":
                    for_all_angles = dict.fromkeys(DIRECTIONS, _unit("aod", unit))
                    continue
                quantity = _quantity(name, "units")[0]
                if declared.units.setdefault(quantity, _unit(quantity, unit)) != _unit(quantity, unit):
                    raise InvalidInputError(f"The field units gives {quantity} twice. Keep one.")
        declared.units.update(for_all_angles | declared.units)
        with concerning("columns"):
            for name, header in pairs(columns, "columns", "delay_ns=tau,power_db=gain"):
                quantity, unit = _quantity(name, "columns")
                declared._add(quantity, header)
                if unit:
                    declared.units[quantity] = declared.named_units[quantity] = _unit(quantity, unit)
        return declared

    def _add(self, quantity: str, header: str) -> None:
        for other, earlier in self.headers.items():
            is_same_field = QUANTITIES[other][0] == QUANTITIES[quantity][0]
            if (other, earlier) != (quantity, header) and (
                other == quantity or (is_same_field and earlier and header)
            ):
                raise InvalidInputError(
                    f"The field columns gives one quantity twice: as {other} from {shown(earlier)}, and as "
                    f"{quantity} from {shown(header)}. Keep one. aoa and aod are azimuths, eoa and eod "
                    "elevations, and zoa and zod zenith angles."
                )
        self.headers[quantity] = header

    def snapshot_axis(self, headers: Sequence[str]) -> str | None:
        """ "rows" or "columns", if that is what counts the snapshots."""
        along = self.headers.get("snapshot", "").lower()
        return along if along in ("rows", "columns") and along not in headers else None

    def refusal(
        self, reason: str, headers: Sequence[str], *ways: tuple[Mapping[str, int | str], str]
    ) -> InvalidInputError:
        """A refusal that suggests values of the field `columns`: what is declared, with each way's changes.

        Each way comes with a note. A change such as {"delay_ns": 2} gives a column's index, or else the text
        that follows the "=".
        """
        declared: dict[str, int | str] = {}
        for quantity, header in self.headers.items():
            is_column = header and not (quantity == "snapshot" and self.snapshot_axis(headers))
            name = f"{quantity}_{self.named_units.get(quantity, '')}".rstrip("_")
            declared[name] = find_column(header, headers, "columns") if is_column else header
        suggestions = []
        for changes, note in ways:
            changed = set(map(_field_of, changes))
            whole = {name: at for name, at in declared.items() if _field_of(name) not in changed} | {
                **changes
            }
            value = ",".join(
                f"{n}={at if isinstance(at, str) else reference(headers, at)}" for n, at in whole.items()
            )
            suggestions.append(Suggestion("columns", value, note, _blanks_explained(changes)))
        return InvalidInputError(reason, suggestions=suggestions)


def _field_of(name: str) -> str:
    return QUANTITIES[split_header(name.lower())[0]][0]


def _blanks_explained(changes: Mapping[str, int | str]) -> str:
    units = {"angles" if q in DIRECTIONS else q: _units_of(q) for q in QUANTITIES if f"{q}_UNIT" in changes}
    sentences = ["For HEADER put a column's header or number."] * ("HEADER" in changes.values())
    if changes.get("aod_UNIT") == "HEADER":
        sentences.append("Write aoa for aod if the azimuths are those of arrival.")
    if units:
        sentences.append(f"For UNIT put the true unit ({'; '.join(f'{q}: {u}' for q, u in units.items())}).")
    return " ".join(sentences)


def reference(headers: Sequence[str], index: int) -> str:
    """A column as a suggestion names it: by its header if that is plain and unique, or else by its number."""
    header = headers[index]
    is_clear = is_plain(header) and headers.count(header) == 1 and header not in ("rows", "columns")
    return header if is_clear else str(index + 1)


def plain(text: str) -> str:
    """Normalise a header: `Delay (µs)` becomes `delay_us`."""
    return "_".join(_SPELLINGS.get(word, word) for word in words(text))


def split_header(name: str) -> tuple[str, str]:
    """The quantity that a plain name starts with, or an empty one, and the rest."""
    for quantity in QUANTITIES:
        if name == quantity or name.startswith(quantity + "_"):
            return quantity, name[len(quantity) + 1 :]
    return "", name


def pairs(text: str | None, field: str, example: str) -> list[tuple[str, str]]:
    parts = [part.partition("=") for part in (text or "").split(",") if part.strip()]
    if len(text or "") > _MAX_DECLARATION or not all(sign for _, sign, _ in parts):
        raise InvalidInputError(f"The field {field} takes pairs of name=value, such as {example}.")
    return [(name.strip(), value.strip()) for name, _, value in parts]


def find_column(header: str, headers: Sequence[str], field: str) -> int:
    """The column that the upload's `field` means by `header`."""
    for wanted, names in ((header, list(headers)), (plain(header), list(map(plain, headers)))):
        if names.count(wanted) == 1:
            return names.index(wanted)
    if header.isdecimal() and 1 <= int(header) <= len(headers):
        return int(header) - 1
    raise InvalidInputError(
        f"The field {field} names {shown(header)}, which is not exactly one of the file's columns: "
        f"{', '.join(map(shown, headers[:20]))}. Give a header, or a column's number counted from 1."
    )


def column_choices(headers: Sequence[str]) -> dict[str, object]:
    """What a form needs to compose the field `columns`: the first columns, and each quantity's units."""
    return {
        "columns": [
            {"header": header[:60], "reference": reference(headers, index)}
            for index, header in enumerate(headers[:_MAX_OFFERED_COLUMNS])
        ],
        "units": {quantity: [unit for unit in units if unit] for quantity, (_, units) in QUANTITIES.items()},
    }


def _units_of(quantity: str) -> str:
    """List a quantity's units, for a message."""
    taps = ", or the spacing of taps, such as 2.5ns" if quantity == "delay" else ""
    return (", ".join(QUANTITIES[quantity][1]) or "none") + taps


def _quantity(name: str, field: str) -> tuple[str, str]:
    quantity, unit = split_header(plain(name))
    if not quantity:
        raise InvalidInputError(
            f"{shown(name)} in the field {field} is no quantity. Before each = put one of "
            f"{', '.join(QUANTITIES)}."
        )
    return quantity, name[len(quantity) + 1 :] if unit[:1].isdigit() else unit


def _unit(quantity: str, text: str) -> str:
    taps = _TAP_SPACING.fullmatch(text.lower()) if quantity == "delay" else None
    unit = plain(taps[2] if taps else text)
    if unit not in QUANTITIES[quantity][1] or (taps and not 0 < float(taps[1]) < 1e30):
        raise InvalidInputError(f"{shown(text)} is no unit of {quantity}. Use {_units_of(quantity)}.")
    return taps[1] + unit if taps else unit
