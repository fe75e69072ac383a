"""Checks that an uploaded model file is within the limits, is undamaged, and can estimate.

Loading may take far more memory than the file, and gives its arrays to compiled code. So a server calls this
in a child process, whose memory it watches and whose crash does no harm.
"""

from pathlib import Path
from typing import Any

import numpy as np

from chanest.errors import InvalidInputError
from chanest.formats.containers.npy import npz_arrays, open_archive
from chanest.formats.containers.stored import Workspace, shown
from chanest.limits import Limits
from chanest.model_file import NOT_A_MODEL, damage_refused, load_model

_LIMITED_COUNTS = ("antennas", "symbols", "subcarriers", "components")


def check_model_file(file: Path, limits: Limits) -> dict[str, Any]:
    """Refuse the file, or give the model's `kind` and, as `info`, its `describe()`."""
    _check_arrays(file, limits)
    model = load_model(file)
    with damage_refused():
        info = model.describe()
        for name in _LIMITED_COUNTS:
            limits.require(f"max_{name}", info.get(name) or 0, f"The model's number of {name}")
        model.warm()
    return {"kind": model.kind, "info": info}


def _check_arrays(file: Path, limits: Limits) -> None:
    """The archive's directory and the arrays' headers are checked before anything is inflated."""
    with Workspace(limits, "max_model_bytes", file.parent) as workspace:
        members, arrays = open_archive(file, workspace).infolist(), npz_arrays(file, workspace)
        if "format_version" not in arrays or len(arrays) != len(members):
            raise InvalidInputError(NOT_A_MODEL)
        size = sum(member.file_size for member in members)
        limits.require("max_model_bytes", size, "The model's size in bytes, once inflated,")
        for name, array in arrays.items():
            values = array.read(...)
            if array.is_numeric and not np.isfinite(values).all():
                raise InvalidInputError(
                    f"The model's array {shown(name)} holds a NaN or an infinity. Fit the model again."
                )
