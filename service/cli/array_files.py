"""The files that `chanest estimate` and `chanest predict` read and write."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chanest.errors import InvalidInputError
from service.cli.session import check_target
from service.cli.terminal import remark

if TYPE_CHECKING:
    from chanest.formats.containers.spelling import Decimal
    from chanest.types import Array

HOLD_MANY = (".npz", ".mat")
WRITABLE = (*HOLD_MANY, ".npy", ".csv")
MAT_VARIABLE_BYTES = 2**31


def check_files(source: Path, target: Path, force: bool) -> None:
    if target.exists() and target.samefile(source):
        raise InvalidInputError(f"{target} is the input. Write to another file.")
    if target.suffix.lower() not in WRITABLE:
        raise InvalidInputError(f"The name of the file to write must end in one of {', '.join(WRITABLE)}.")
    check_target(target, force)


def read_input(
    source: Path,
    variable: str | None,
    usual: str,
    extras: Collection[str] = (),
    allow_real: bool = False,
    decimal: "Decimal | None" = None,
    only_with: Mapping[str, str] | None = None,
) -> dict[str, "Array"]:
    """Those of `extras` that are there and, as `usual`, the array `variable` or `usual` or the only other.

    An extra among the keys of `only_with` counts only if the file also holds the one that it maps to.
    """
    import numpy as np

    from chanest.formats.arrays import by_short_name
    from chanest.formats.containers.registry import open_file
    from chanest.formats.containers.stored import Workspace
    from chanest.formats.variables import choose_array
    from chanest.limits import Limits

    source.stat()
    with Workspace(Limits(), "max_decoded_bytes", None) as workspace:
        contents, used = open_file(source, workspace), {}
        if isinstance(contents, dict):
            contents = by_short_name(contents)
            extras = [name for name in extras if (only_with or {}).get(name, name) in contents]
            used = {name: contents.pop(name) for name in extras if name in contents and name != variable}
            variable = variable or (usual if usual in contents else None)
            only = contents.get(variable or next(iter(contents), ""))
            if allow_real and only and only.dtype == bool and (variable or len(contents) == 1):
                return {usual: np.array(only.read(...))}
        if contents or variable or not used:
            chosen = choose_array(contents, variable, workspace, allow_real=allow_real, decimal=decimal)
            used[usual] = chosen.array
            for each in chosen.left_out:
                if each["part"] != "rows":
                    remark(f"Not used from {source}: {each['which']}")
        size = sum(array.nbytes for array in used.values())
        workspace.limits.require("max_decoded_bytes", size, "The input's size in bytes")
        return {name: np.array(array.read(...)) for name, array in used.items()}


def write_output(target: Path, arrays: Mapping[str, Any]) -> None:
    """A .npy file takes the first array. A CSV file takes it as pairs of columns re0,im0,re1,im1."""
    import numpy as np

    from chanest.client.saving import whole_file
    from chanest.formats.arrays import write_arrays

    suffix, first = target.suffix.lower(), next(iter(arrays.values()))
    if suffix == ".mat" and first.nbytes >= MAT_VARIABLE_BYTES:
        raise InvalidInputError("The result is too large for a .mat file. Write an .npz file.")
    with whole_file(target) as file:
        if suffix in HOLD_MANY:
            file.write(write_arrays(arrays, suffix))
        elif suffix == ".npy":
            np.save(file, first)
        else:
            rows = np.ascontiguousarray(np.atleast_2d(first))
            header = ",".join(f"re{column},im{column}" for column in range(rows.shape[1]))
            exact = "%.9g" if rows.dtype == np.complex64 else "%.17g"
            np.savetxt(file, rows.view(rows.real.dtype), exact, ",", header=header, comments="")


def write_table(target: Path, columns: Mapping[str, "Array"]) -> None:
    """As CSV, with each array flattened into one column."""
    import pandas as pd

    from chanest.client.saving import whole_file

    with whole_file(target) as file:
        pd.DataFrame({name: values.ravel() for name, values in columns.items()}).to_csv(file, index=False)
