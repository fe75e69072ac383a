"""Measured patterns as users have them: a file with named arrays, or a mapping of them."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from chanest.errors import InvalidInputError
from chanest.formats.containers.registry import open_file
from chanest.formats.containers.stored import Workspace
from chanest.limits import Limits
from chanest.patterns import PATTERN_KEYS, Pattern, require_pattern_size


def as_pattern(pattern: object) -> Pattern | None:
    """From a file's path or a mapping. None stays None."""
    if isinstance(pattern, Pattern | None):
        return pattern
    if isinstance(pattern, str | os.PathLike):
        return read_pattern(Path(pattern).expanduser(), Limits())
    if not isinstance(pattern, Mapping):
        raise InvalidInputError(f"A pattern is a file, or a mapping with {', '.join(PATTERN_KEYS)}.")
    return Pattern.of(pattern)


def read_pattern(source: Path, limits: Limits, scratch: Path | None = None) -> Pattern:
    """The arrays may stand inside a struct or a group."""
    if not source.is_file():
        raise InvalidInputError(f"There is no file {source}.")
    with Workspace(limits, "max_decoded_bytes", scratch) as workspace:
        if not isinstance(contents := open_file(source, workspace), dict):
            raise InvalidInputError(
                f"A pattern's file holds the arrays {', '.join(PATTERN_KEYS)}. Save them as .npz, .mat or "
                ".h5."
            )
        arrays = {
            key: array for name, array in contents.items() for key in PATTERN_KEYS if name.endswith(key)
        }
        arrays |= {key: contents[key] for key in PATTERN_KEYS if key in contents}
        require_pattern_size(max((math.prod(array.shape) for array in arrays.values()), default=0))
        return Pattern.of({key: np.array(array.read(...)) for key, array in arrays.items()})


def import_pattern(source: Path, target: Path, *, limits: Limits) -> dict[str, Any]:
    """Write the response to `target`. Returns the dataset's info, which holds the angles."""
    pattern = read_pattern(source, limits, target.parent)
    limits.require("max_antennas", pattern.antennas, "The antenna count")
    np.save(target, pattern.response if pattern.fields == 2 else pattern.response[..., 0])
    return {"azimuth_deg": pattern.azimuth_deg.tolist(), "elevation_deg": pattern.elevation_deg.tolist()}
