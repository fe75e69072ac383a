"""Writing an .npy file whose length is not known ahead."""

from pathlib import Path
from typing import Self

import numpy as np
from numpy.lib import format as npy

from chanest.types import Array


class NpyWriter:
    """Appends blocks of rows to an .npy file. The first block sets the dtype and the shape of a row."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("wb")
        self._template: Array | None = None
        self.rows = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        with self._file:
            if error_type is None and self._template is not None:
                self._file.seek(0)
                self._write_header(self._template)

    def append(self, block: Array) -> None:
        if self._template is None:
            self._template = np.empty((0, *block.shape[1:]), block.dtype)
            self._write_header(self._template)
        if block.shape[1:] != self._template.shape[1:]:
            raise ValueError(f"Rows of shape {block.shape[1:]} cannot follow {self._template.shape[1:]}.")
        self._file.write(np.ascontiguousarray(block, self._template.dtype).reshape(-1).view(np.uint8).data)
        self.rows += len(block)

    def _write_header(self, template: Array) -> None:
        # NumPy pads the header so that it keeps its length as the first axis grows.
        header = npy.header_data_from_array_1_0(template)
        npy.write_array_header_1_0(self._file, header | {"shape": (self.rows, *template.shape[1:])})
