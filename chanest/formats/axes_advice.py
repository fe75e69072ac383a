"""What a refusal suggests for `axes`: only what the file's names and shape leave possible."""

import itertools
import math
from collections.abc import Sequence

from chanest.errors import InvalidInputError, refusal

_ROLES = ("subcarrier", "antenna", "sample")


def axes_refusal(reason: str, shape: Sequence[int], known: Sequence[str]) -> InvalidInputError:
    """A refusal that suggests values for `axes`.

    `known` has each axis's name, or "" where the file gives none.
    """
    if len(shape) == 7 and not any(known):
        return refusal(reason, "axes", _as_sionna(shape))
    names = [name or ("sample" if size == 1 else "") for name, size in zip(known, shape, strict=True)]
    open_axes = [axis for axis, name in enumerate(names) if not name]
    readings = []
    for roles in itertools.permutations(_ROLES, len(open_axes)) if len(open_axes) <= 2 else ():
        if (len(open_axes) < 2 or "sample" in (*roles, *known)) and not {*roles} & {*known} - {"antenna"}:
            filled = dict(zip(open_axes, roles, strict=True))
            readings.append([name or filled[axis] for axis, name in enumerate(names)])
    readings = [reading for reading in readings if "sample" in reading or "subcarrier" in reading]
    if not readings:
        return unknown_axes(reason, names, "sample, antenna, symbol or subcarrier")
    if sum(size > 1 for size in shape) > 1:
        readings.sort(
            key=lambda reading: (
                -_size(shape, reading, "sample"),
                "subcarrier" in reading,
                reading[0] != "sample",
            )
        )
    return refusal(reason, "axes", {",".join(r): f"if it holds {_in_words(shape, r)}" for r in readings})


def unknown_axes(reason: str, names: Sequence[str], offered: str) -> InvalidInputError:
    pattern = ",".join(name or "AXIS" for name in names)
    return refusal(reason, "axes", {pattern: "to name them"}, f"For each AXIS put {offered}.")


def axis_choices(shape: Sequence[int], known: Sequence[str], names: Sequence[str]) -> dict[str, object]:
    """What a form needs to compose the field `axes`: each axis as the file has it, and the names on offer."""
    own = known if len(known) == len(shape) else [""] * len(shape)
    axes = [{"length": int(length), "name": name} for length, name in zip(shape, own, strict=True)]
    return {"axes": axes, "names": list(names)}


def _as_sionna(shape: Sequence[int]) -> dict[str, str]:
    """The axes if `shape` is Sionna's: (batch, rx, rx antenna, tx, tx antenna, symbol, subcarrier)."""
    names = ["sample"] * 5 + [
        "symbol" if shape[5] > 1 else "sample",
        "subcarrier" if shape[6] > 1 else "sample",
    ]
    names[2 if shape[2] >= shape[4] else 4] = "antenna"
    return {",".join(names): f"if it is Sionna's OFDM channel, with {_in_words(shape, names)}"}


def _size(shape: Sequence[int], names: Sequence[str], wanted: str) -> int:
    return math.prod(size for name, size in zip(names, shape, strict=True) if name == wanted)


def _in_words(shape: Sequence[int], names: Sequence[str]) -> str:
    sizes = {name: _size(shape, names, name) for name in ("sample", "antenna", "symbol", "subcarrier")}
    samples, *rest = (
        f"{n:,} {name}{'s' * (n > 1)}" for name, n in sizes.items() if name in ("sample", *names)
    )
    is_matrix = len(shape) == 2 and min(shape) > 1 and "sample" in names
    where = f", one in each {('row', 'column')[names.index('sample')]}" if is_matrix else ""
    return f"{samples} of {' × '.join(rest) or 'one antenna'}{where}"
