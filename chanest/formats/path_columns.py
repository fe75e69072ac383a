"""Which column of a path table holds which quantity, and in which unit. Units are never guessed.

A header such as `delay_ns` or `Delay (ns)` says both. Anything else is declared in two upload fields:
`columns=delay=tau,aod=phi_tx` names a header or a column's number, and `units=delay=ns,angles=deg` the units.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from chanest.errors import InvalidInputError
from chanest.formats.stored import shown

_ANGLE = {"deg": math.pi / 180, "rad": 1.0}
_TIME = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "ps": 1e-12}
_POWER = dict.fromkeys(("db", "dbm", "dbw", "linear", "w", "mw", "amplitude"), 1.0)
_COUNT = {"": 1.0}

QUANTITIES: dict[str, tuple[str, dict[str, float]]] = {
    "snapshot": ("snapshot", _COUNT),
    "delay": ("delay_s", _TIME),
    "power": ("power_db", _POWER),
    "aod": ("aod_rad", _ANGLE),
    "eod": ("eod_rad", _ANGLE),
    "zod": ("eod_rad", _ANGLE),
    "aoa": ("aoa_rad", _ANGLE),
    "eoa": ("eoa_rad", _ANGLE),
    "zoa": ("eoa_rad", _ANGLE),
    "distance": ("distance_m", {"m": 1.0, "mm": 1e-3, "cm": 1e-2, "km": 1e3}),
    "time": ("time_s", _TIME),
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
_MAX_DECLARATION = 4096


@dataclass(frozen=True)
class Column:
    index: int
    header: str
    quantity: str
    unit: str

    @property
    def field(self) -> str:
        return QUANTITIES[self.quantity][0]

    @property
    def factor(self) -> float:
        return QUANTITIES[self.quantity][1][self.unit]


@dataclass(frozen=True)
class Declaration:
    """The upload's `columns` and `units`, both by quantity."""

    headers: dict[str, str]
    """An empty header leaves the quantity out."""
    units: dict[str, str]

    @classmethod
    def parse(cls, columns: str | None, units: str | None) -> "Declaration":
        declared = cls({}, {})
        for name, unit in _pairs(units, "units", "delay=ns,power=db,angles=deg"):
            for quantity in DIRECTIONS if _plain(name) == "angles" else (_quantity(name, "units")[0],):
                if _plain(name) != "angles" or quantity not in declared.units:
                    declared.units[quantity] = _unit(quantity, _plain(unit))
        for name, header in _pairs(columns, "columns", "delay_ns=tau,power_db=gain"):
            quantity, unit = _quantity(name, "columns")
            declared.headers[quantity] = header
            if unit:
                declared.units[quantity] = _unit(quantity, unit)
        return declared


def match_columns(headers: Sequence[str], declared: Declaration) -> list[Column]:
    """The columns to read. Refuses a table that lacks one or a unit, and says what to send."""
    plain = [_plain(header) for header in headers]
    taken = {q: _find(header, headers, plain) for q, header in declared.headers.items() if header}
    closed = {QUANTITIES[quantity][0] for quantity in declared.headers}
    found = [(quantity, index, _last_unit(plain[index], quantity)) for quantity, index in taken.items()]
    for index, name in enumerate(plain):
        quantity, suffix = _split(name)
        if quantity and QUANTITIES[quantity][0] not in closed and index not in taken.values():
            found.append((quantity, index, suffix))

    columns: dict[str, Column] = {}
    without_unit = []
    for quantity, index, suffix in found:
        field, known = QUANTITIES[quantity]
        unit = declared.units.get(quantity, suffix) if quantity in taken or not suffix else suffix
        if suffix and suffix in known and declared.units.get(quantity, suffix) != suffix:
            raise InvalidInputError(
                f"The column {shown(headers[index])} says {suffix}, but {declared.units[quantity]} is "
                "declared. Correct the header or the declaration."
            )
        if unit not in known:
            essential = quantity in ("delay", "power", *DIRECTIONS) and "_" not in suffix
            if essential or quantity in taken:
                without_unit.append(Column(index, headers[index], quantity, suffix))
        elif field in columns:
            first = columns[field]
            raise InvalidInputError(
                f"The columns {shown(first.header)} and {shown(headers[index])} give the same quantity. "
                f"Choose one, as in the upload field columns={first.quantity}={first.index + 1}."
            )
        else:
            columns[field] = Column(index, headers[index], quantity, unit)
    _require_units([column for column in without_unit if column.field not in columns])
    return list(columns.values())


def require_fields(fields: Sequence[str], headers: Sequence[str]) -> None:
    """A table needs snapshot, delay, power and an azimuth, and an azimuth for each elevation."""
    needed = {"snapshot": "snapshot", "delay_s": "delay_s", "power_db": "power_db"}
    if "eod_rad" in fields or not {"aoa_rad", "eoa_rad"} & set(fields):
        needed["aod_rad"] = "aod_deg"
    if "eoa_rad" in fields:
        needed["aoa_rad"] = "aoa_deg"
    if missing := [name for field, name in needed.items() if field not in fields]:
        listed = ", ".join(map(shown, headers[:20])) + (", ..." if len(headers) > 20 else "")
        raise InvalidInputError(
            f"No column gives {', '.join(missing)}. The file has {listed or 'no columns'}. "
            "Rename the columns, or send the upload field "
            f"columns={','.join(f'{name}=HEADER' for name in missing)} with each column's header or number, "
            "and its true unit in the name (delay_ns, power_linear, aod_rad)."
        )


def _require_units(columns: Sequence[Column]) -> None:
    if not columns:
        return
    choices = {
        "angles" if c.quantity in DIRECTIONS else c.quantity: QUANTITIES[c.quantity][1] for c in columns
    }
    fields = "units=" + ",".join(f"{name}={next(iter(units))}" for name, units in choices.items())
    if renamed := ",".join(f"{c.quantity}={c.index + 1}" for c in columns if c.unit):
        fields += f" and columns={renamed}"
    known = "; ".join(f"{name}: {', '.join(units)}" for name, units in choices.items())
    raise InvalidInputError(
        f"No known unit is declared for the column {', '.join(shown(c.header) for c in columns[:10])}. "
        f"Send the upload field {fields}, with the true units ({known})."
    )


def _plain(text: str) -> str:
    """`Delay (µs)` as `delay_us`."""
    spelled = text.casefold().replace("μ", "u").replace("°", " deg").replace("º", " deg")
    return "_".join(_SPELLINGS.get(word, word) for word in re.findall(r"[^\W_]+", spelled))


def _split(name: str) -> tuple[str, str]:
    """The quantity that a plain name starts with, or an empty one, and the rest."""
    for quantity in QUANTITIES:
        if name == quantity or name.startswith(quantity + "_"):
            return quantity, name[len(quantity) + 1 :]
    return "", name


def _last_unit(name: str, quantity: str) -> str:
    stem, _, last = name.rpartition("_")
    # The s of theta_s or the m of x_m may be a subscript, so only the quantity's own name vouches for one
    # letter.
    return last if last in QUANTITIES[quantity][1] and (stem == quantity or (stem and len(last) > 1)) else ""


def _pairs(text: str | None, field: str, example: str) -> list[tuple[str, str]]:
    parts = [part.partition("=") for part in (text or "").split(",") if part.strip()]
    if len(text or "") > _MAX_DECLARATION or not all(sign for _, sign, _ in parts):
        raise InvalidInputError(f"The field {field} takes pairs of name=value, as in {field}={example}.")
    return [(name.strip(), value.strip()) for name, _, value in parts]


def _quantity(name: str, field: str) -> tuple[str, str]:
    quantity, unit = _split(_plain(name))
    if not quantity:
        raise InvalidInputError(
            f"{shown(name)} in the field {field} is no quantity. Before each = put one of "
            f"{', '.join(QUANTITIES)}."
        )
    return quantity, unit


def _unit(quantity: str, unit: str) -> str:
    if unit not in (known := QUANTITIES[quantity][1]):
        raise InvalidInputError(f"{shown(unit)} is no unit of {quantity}. Use {', '.join(known) or 'none'}.")
    return unit


def _find(header: str, headers: Sequence[str], plain: Sequence[str]) -> int:
    for wanted, names in ((header, headers), (_plain(header), plain)):
        if names.count(wanted) == 1:
            return names.index(wanted)
    if header.isdecimal() and 1 <= int(header) <= len(headers):
        return int(header) - 1
    raise InvalidInputError(
        f"The field columns names {shown(header)}, which is not exactly one of the file's columns: "
        f"{', '.join(map(shown, headers[:20]))}. Give a header, or a column's number counted from 1."
    )
