"""HDF5 files, MAT version 7.3 among them, read by a process of their own.

The HDF5 library can crash, loop or allocate without bound on a damaged file. hdf5_process.py therefore does
the reading, under limits of time and memory, and hands each array back as a plain .npy file.
"""

import json
import os
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from chanest.errors import InvalidInputError
from chanest.formats.stored import (
    MAX_ARRAYS,
    MAX_DEPTH,
    Source,
    StoredArray,
    Workspace,
    check_count,
    damaged,
    raw_array,
    shown,
    unreadable,
)
from chanest.types import Array

HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"


def hdf5_arrays(source: Source, workspace: Workspace, matlab: bool = False) -> dict[str, StoredArray]:
    """The file's datasets, named `group/dataset`. MATLAB's are named `struct.field`, in MATLAB's shapes."""
    if not isinstance(source, Path):
        body, source = source, workspace.new_path()
        source.write_bytes(body)
    script = Path(__file__).with_name("hdf5_process.py")
    process = subprocess.Popen(
        [sys.executable, "-P", script, source, str(MAX_ARRAYS), str(MAX_DEPTH)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"HDF5_PLUGIN_PRELOAD": "::", "OPENBLAS_NUM_THREADS": "1"},  # "::" loads no plugin
    )
    workspace.enter_context(process)
    workspace.callback(process.kill)
    arrays = {}
    for entry in _answer(process)["datasets"]:
        name = entry["path"].replace("/", ".") if matlab else entry["path"]
        if "holds" in entry:
            arrays[name] = unreadable(name, entry["holds"])
        else:
            arrays[name] = _dataset(name, entry, matlab or entry["matlab"], process, workspace)
    return arrays


def _dataset(
    name: str, entry: dict[str, Any], reverse: bool, process: "subprocess.Popen[bytes]", workspace: Workspace
) -> StoredArray:
    if "text" in entry:
        text = np.array(entry["text"])
        return StoredArray(text.shape, text.dtype, lambda index: np.asarray(text[index]))
    shape = tuple(entry["shape"][::-1] if reverse else entry["shape"])
    dtype = np.dtype([tuple(field) for field in entry["fields"]] if "fields" in entry else entry["dtype"])

    @cache
    def exported() -> Path:
        workspace.reserve(entry["bytes"])
        workspace.limits.require(
            "max_body_bytes", entry["chunk_bytes"], "The size of one HDF5 chunk in bytes"
        )
        target = workspace.new_path()
        assert process.stdin is not None
        with suppress(OSError):  # a reader that has died gives no answer, which is reported next
            os.write(process.stdin.fileno(), json.dumps([entry["path"], str(target)]).encode() + b"\n")
        _answer(process)
        return target

    def view() -> Array:
        if 0 in shape:
            return np.zeros(shape, dtype)
        values: Array = np.load(exported(), mmap_mode="r")
        return values.T if reverse else values

    return raw_array(name, shape, dtype, view)


def _answer(process: "subprocess.Popen[bytes]") -> dict[str, Any]:
    assert process.stdout is not None
    line = process.stdout.readline()
    if not line.endswith(b"\n"):
        raise damaged("it cannot be read as HDF5")
    answer: dict[str, Any] = json.loads(line)
    if "count" in answer:
        check_count(answer["count"], answer["depth"])
    if "outside" in answer:
        raise InvalidInputError(
            f"{shown(answer['path'])} is {answer['outside']}, whose values lie in other files. "
            "Save the values themselves in this file."
        )
    return answer
