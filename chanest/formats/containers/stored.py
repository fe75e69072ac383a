"""An array that is still in its file, and what the readers of all formats share."""

import errno
import math
import mmap
import tempfile
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Self, TypeAlias

import numpy as np

from chanest import child
from chanest.errors import ChanestError, InvalidInputError, LimitExceededError
from chanest.limits import Limits
from chanest.types import Array

Source: TypeAlias = Path | bytes

MAX_ARRAYS = 10_000
MAX_DEPTH = 16
"""How deeply structs, or groups, may be nested."""
MAX_CELLS = 500_000
"""The most cells in a file's cell arrays and struct arrays. Each field of each struct counts as one."""
PIECE_BYTES = 2**20

_PART_NAMES = (("real", "imag"), ("re", "im"), ("r", "i"), ("i", "q"))


@dataclass(frozen=True)
class StoredArray:
    """Shape and type are known from the header alone. Values are read only when asked for."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    """Numbers in native byte order, or text. `object` stands for anything that cannot be read."""
    read: Callable[[Any], Array]
    """The values at an index of slices, or at `...`. The result may be a read-only view of the file."""
    axis_names: tuple[str, ...] = ()
    """As the file names its axes, if it does. An axis without a name has ""."""
    unpack: Callable[[], dict[str, "StoredArray"]] | None = None
    """Of a cell array or struct array: the arrays that gather its cells, one for each field."""
    cells: Callable[[], list[Array]] | None = None
    """Of an array that gathers a list of cells: the values of each, which may differ in length."""
    labels: Array | None = None
    """The number, frequency or delay of each place along the axis of subcarriers or taps, if given."""
    label_unit: float | None = None
    """The unit of `labels` in Hz or in seconds, if the file names it."""
    units: tuple[str, ...] = ()
    """What the file's names say of a value's one or two numbers, such as ("db", "deg")."""
    is_preferred: bool = False
    """Whether the format says that this is the one to take, if the user names none."""

    def labelled(self, labels: Array | None, unit: float | None) -> Self:
        return self if labels is None else replace(self, labels=labels, label_unit=unit)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def is_numeric(self) -> bool:
        return self.dtype.kind in "iufc"


def leading_values(array: StoredArray, most: int = 2**16) -> Array:
    """Read up to `most` entries from the start of `array`, with about as many along each axis."""
    sides = list(array.shape)
    while math.prod(sides) > most:
        sides[sides.index(max(sides))] //= 2
    return array.read(tuple(slice(0, side) for side in sides) or ...)


def unreadable(name: str, what: str) -> StoredArray:
    """Stands for a variable that does no harm as long as nobody asks for it."""

    def refuse(index: Any) -> Array:
        raise InvalidInputError(f"{shown(name)} holds {what}. Save it as a plain array of numbers.")

    return StoredArray((), np.dtype(object), refuse)


def raw_array(
    name: str, shape: tuple[int, ...], dtype: np.dtype[Any], view: Callable[[], Array]
) -> StoredArray:
    """The array that `view` maps, with (real, imaginary) records made complex."""
    check_shape(shape)
    if dtype.hasobject:
        return unreadable(name, "Python objects, which are never unpickled")
    if dtype.names is None:
        if dtype.kind not in "biufcSU" or dtype.itemsize == 0:
            return unreadable(name, "values that are neither numbers nor text")
        native = dtype.newbyteorder("=")
        return StoredArray(shape, native, lambda index: np.require(view()[index], native, ["A", "E"]))
    fields = {field.lower(): field for field in dtype.names if dtype[field].kind in "iuf"}
    for parts in _PART_NAMES:
        if len(dtype.names) == 2 and set(parts) == set(fields):
            break
    else:
        return unreadable(name, "records other than (real, imag)")
    real, imaginary = (fields[part] for part in parts)
    joined = complex_type(np.result_type(dtype[real], dtype[imaginary]))
    return StoredArray(
        shape, joined, lambda index: join_parts(view()[real][index], view()[imaginary][index], joined)
    )


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) > 32 or any(size < 0 for size in shape):
        raise damaged("an array has an impossible shape")
    if math.prod(max(size, 1) for size in shape) > 2**56:
        raise LimitExceededError(
            f"The header claims the shape {shape}, which no file can hold. Save it again."
        )


def complex_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The smaller of complex64 and complex128 that loses nothing of `dtype`."""
    return np.dtype(np.complex64 if np.can_cast(dtype, np.complex64) else np.complex128)


def join_parts(real: Array, imaginary: Array, dtype: np.dtype[Any]) -> Array:
    joined = np.empty_like(real, dtype, subok=False)
    joined.real, joined.imag = real, imaginary
    return joined


def damaged(cause: str) -> InvalidInputError:
    return InvalidInputError(f"The file is cut off or damaged: {cause}. Save it and send it again.")


def shown(text: str) -> str:
    """A user's text, quoted and short enough for a message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def check_count(arrays: int, depth: int = 0) -> None:
    if arrays > MAX_ARRAYS or depth > MAX_DEPTH:
        raise LimitExceededError(
            f"The file holds more than {MAX_ARRAYS:,} arrays, or nests them more than {MAX_DEPTH} deep. "
            "Save only the ones that are needed."
        )


def too_many_cells() -> LimitExceededError:
    return LimitExceededError(
        f"The file holds more than {MAX_CELLS:,} cells and fields of struct arrays, or nests them more than "
        f"{MAX_DEPTH} deep. Save only the ones that are needed, or join them into plain arrays."
    )


def mapped(source: Source | memoryview) -> memoryview:
    """The bytes of `source`. A file's pages leave the process's memory when the last view is dropped."""
    if not isinstance(source, Path):
        return memoryview(source)
    if source.stat().st_size == 0:
        return memoryview(b"")
    with source.open("rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


class Workspace(ExitStack):
    """Room for what one file inflates to, bounded by the field of `limits` named `limit`.

    Large pieces go to a temporary folder within `folder` or, with no `folder`, stay in memory.
    """

    def __init__(self, limits: Limits, limit: str, folder: Path | None) -> None:
        super().__init__()
        self.limits, self.limit, self._folder = limits, limit, folder
        self._reserved = 0
        self._numbers = count()

    def reserve(self, size: int) -> None:
        self._reserved += size
        self.limits.require(self.limit, self._reserved, "The decoded size in bytes")

    @property
    def room(self) -> int:
        return int(getattr(self.limits, self.limit)) - self._reserved

    def apart(self, fault: str, function: str, *arguments: object) -> Any:
        """Call "module:function" in a process that may crash: this one if it is a child, or else a new one.

        It is for libraries that a damaged file can crash or exhaust. Their failure is refused as `fault`.
        """
        plain = [
            str(a) if isinstance(a, Path) else a.to_json() if isinstance(a, Limits) else a for a in arguments
        ]
        try:
            return resolve_name(function)(*plain) if child.is_child else self._reader.call(function, *plain)
        except Exception as error:
            if isinstance(error, ChanestError) or getattr(error, "errno", None) == errno.ENOSPC:
                raise
            raise damaged(fault) from error

    @cached_property
    def _reader(self) -> child.Child:
        return self.enter_context(closing(new_reader()))

    def new_path(self) -> Path:
        return self._scratch / str(next(self._numbers))

    def hold(self, pieces: Iterable[bytes], size: int) -> Source:
        """Keep `pieces`, which must come to exactly `size` bytes."""
        self.reserve(size)
        pieces = _exactly(pieces, size)
        if self._folder is None or size <= PIECE_BYTES:
            return b"".join(pieces)
        path = self.new_path()
        with path.open("wb") as file:
            file.writelines(pieces)
        return path

    @cached_property
    def _scratch(self) -> Path:
        folder = tempfile.TemporaryDirectory(dir=self._folder, ignore_cleanup_errors=True)
        return Path(self.enter_context(folder))


def new_reader() -> child.Child:
    """With no HDF5 plugins, and no pools of threads or memory, which would count against its cap."""
    settings = {
        "HDF5_PLUGIN_PRELOAD": "::",
        "OPENBLAS_NUM_THREADS": "1",
        "ARROW_DEFAULT_MEMORY_POOL": "system",
    }
    return child.Child("chanest-reader", quiet=True, **settings)


def _exactly(pieces: Iterable[bytes], size: int) -> Iterable[bytes]:
    for piece in pieces:
        size -= len(piece)
        if size < 0:
            break
        yield piece
    if size:
        raise damaged("compressed data do not inflate to their stated size")
