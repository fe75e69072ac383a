"""Paths as a Python caller has them: a file, a table in memory, or a path set."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias, Unpack

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from chanest.errors import InvalidInputError
from chanest.formats.containers.stored import StoredArray, raw_array
from chanest.formats.paths import PathFields, paths_in, read_paths
from chanest.limits import Limits
from chanest.paths import FIELDS, REQUIRED_FIELDS, PathSet
from chanest.types import Array

PathsLike: TypeAlias = str | os.PathLike[str] | PathSet | pd.DataFrame | Mapping[str, ArrayLike]


def as_path_set(paths: PathsLike, **fields: Unpack[PathFields]) -> PathSet:
    """One record for each row. A table in memory is read and checked as a file is: see `read_paths`."""
    if isinstance(paths, str | os.PathLike):
        return read_paths(Path(paths).expanduser(), **fields)
    if isinstance(paths, np.ndarray) and (names := paths.dtype.names):
        if {*REQUIRED_FIELDS} <= {*names} <= {*FIELDS} and not any(fields.values()):
            return paths.ravel()
        table = {name: paths[name] for name in names}
    elif isinstance(paths, pd.DataFrame | Mapping):
        table = {str(name): np.asarray(values) for name, values in paths.items()}
    else:
        raise InvalidInputError(
            "paths must be a file, or a table with named columns: a DataFrame, a dict or a record array."
        )
    arrays = {name: _stored(name, values) for name, values in table.items()}
    return paths_in(arrays, Limits(), fields)[0]


def _stored(name: str, values: Array) -> StoredArray:
    """Wrap a column as a stored array.

    A column of objects, as pandas keeps text, may still name the links.
    """
    plain = values.astype("U64") if values.dtype.hasobject and all(map(np.isscalar, values.flat)) else values
    return raw_array(name, plain.shape, plain.dtype, lambda: plain)
