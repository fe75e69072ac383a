"""A network analyser's Touchstone file, which scikit-rf reads in a child process."""

import io
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from chanest.child import bounded
from chanest.formats.containers.stored import StoredArray, Workspace, check_count, damaged, raw_array
from chanest.formats.containers.text import encoding_of

TOUCHSTONE_SUFFIXES = (".ts", *(f".s{ports}p" for ports in range(1, 100)))
_UNREADABLE = "it cannot be read as Touchstone"


def touchstone_arrays(source: Path, workspace: Workspace) -> dict[str, StoredArray]:
    """Each parameter, such as S21, as (1, 1, frequency), and the matrix S as (port, port, frequency).

    The default is the transmission S21 with two ports, and the reflection S11 with one. With more ports there
    is no default.
    """
    workspace.limits.require(
        "max_json_bytes", source.stat().st_size, "The size of the Touchstone file in bytes"
    )
    target = workspace.new_path()
    frequencies_hz = np.array(workspace.apart(_UNREADABLE, f"{__name__}:write_matrix", source, target))
    matrix = np.fromfile(target, complex).reshape(len(frequencies_hz), -1).T
    ports = round(len(matrix) ** 0.5)

    def sweeps(values: np.typing.NDArray[np.complex128], first_axes: tuple[str, str]) -> StoredArray:
        array = raw_array("S", values.shape, values.dtype, values.view)
        return replace(array, axis_names=(*first_axes, "subcarrier")).labelled(frequencies_hz, 1.0)

    arrays = {
        f"S{to + 1}{'_' * (ports > 9)}{at + 1}": sweeps(
            matrix[None, None, to * ports + at], ("sample", "antenna")
        )
        for at, to in np.ndindex(ports, ports)
    }
    arrays["S"] = sweeps(matrix.reshape(ports, ports, -1), ("", ""))
    preferred = [f"S{ports}1"] if ports <= 2 else [*list(arrays)[1:3], "S"]
    return arrays | {name: replace(arrays[name], is_preferred=True) for name in preferred}


def write_matrix(source: str, target: str) -> list[float]:
    """Write the S parameters as complex128, (frequency, port, port), and return the frequencies in Hz."""
    from skrf.io.touchstone import Touchstone  # not its Network, which first tries to unpickle the file

    text = Path(source).read_text(encoding_of(Path(source)))
    # The library makes tables of a size that the file only claims.
    for claimed in re.findall(r"(?i)\[number of ports\]\s*(\d{1,20})", text):
        check_count(int(claimed) ** 2)
    with bounded(8 * len(text)):
        stream = io.StringIO(text)
        stream.name = source
        frequencies_hz, matrix = Touchstone(stream).get_sparameter_arrays()
    if not matrix.size:
        raise damaged(_UNREADABLE)
    np.asarray(matrix, complex).tofile(target)
    return list(map(float, frequencies_hz))
