"""What each axis of an uploaded array means, and reading it in blocks of whole samples."""

import itertools
import math
import operator
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from chanest.errors import InvalidInputError, concerning
from chanest.formats.axes_advice import axes_refusal, axis_choices
from chanest.formats.containers.stored import StoredArray, shown
from chanest.formats.names import axis_named
from chanest.geometry import AntennaOrder
from chanest.types import Array

AXIS_NAMES = ("sample", "antenna", "symbol", "subcarrier")
STORED_AXES = {2: AXIS_NAMES[:2], 3: ("sample", "antenna", "subcarrier"), 4: AXIS_NAMES}
"""The order of the stored axes, by their number: for narrowband channels, wideband channels, and slots."""
_BLOCK_BYTES = 2**23


@dataclass(frozen=True)
class Axes:
    """The name of each axis of an array of `shape`."""

    names: tuple[str, ...]
    shape: tuple[int, ...]

    @classmethod
    def parse(
        cls,
        text: str | None,
        shape: tuple[int, ...],
        file_names: Sequence[str] = (),
        label: str = "The array",
    ) -> Self:
        """The axes written as "antenna,sample".

        With no `text`, the file must name them all, or the shape must leave no doubt.
        """
        if not shape:
            raise InvalidInputError("The array is one number, but needs at least the axes sample,antenna.")
        known = [name if name in AXIS_NAMES else "" for name in map(axis_named, file_names)]
        known = known if len(known) == len(shape) else [""] * len(shape)
        with concerning("axes", axis_choices(shape, known, AXIS_NAMES)):
            return cls._checked(split_axes(text) or tuple(known), shape, known, label)

    @classmethod
    def _checked(cls, names: tuple[str, ...], shape: tuple[int, ...], known: list[str], label: str) -> Self:
        if "subcarrier" in names and math.prod(shape) == shape[names.index("subcarrier") % len(shape)]:
            names = tuple(name or "sample" for name in names)  # one sweep
        if not all(names):
            is_usual = all(name in ("", usual) for name, usual in zip(known, AXIS_NAMES[:2], strict=False))
            if len(shape) == 2 and is_usual and shape[0] > shape[1] > 1:
                return cls(AXIS_NAMES[:2], shape)
            reason = f"{label} has the complex shape {shape}, which does not tell what its axes are."
            raise axes_refusal(reason, shape, known)
        if unknown := [name for name in names if name not in AXIS_NAMES]:
            raise InvalidInputError(f"axes may list {', '.join(AXIS_NAMES)}, not {shown(unknown[0])}.")
        if set(names[len(shape) :]) == {"sample"} and "sample" in names[: len(shape)]:
            names = names[: len(shape)]  # MATLAB drops last axes of length 1
        if len(names) != len(shape):
            reason = f"axes names {len(names)} axes, but the array has the complex shape {shape}."
            raise axes_refusal(reason, shape, known)
        if not {"sample", "subcarrier"} & {*names} or max(map(names.count, AXIS_NAMES[2:])) > 1:
            raise InvalidInputError(
                "axes must name sample, unless the file is one sweep over subcarriers. "
                "It may name symbol and subcarrier once each."
            )
        return cls(names, shape)

    def __str__(self) -> str:
        return ",".join(self.names)

    def size(self, name: str) -> int:
        return math.prod(size for axis, size in zip(self.names, self.shape, strict=True) if axis == name)

    @property
    def stored_names(self) -> tuple[str, ...]:
        return STORED_AXES[4 if "symbol" in self.names else 3 if "subcarrier" in self.names else 2]

    @property
    def sample_shape(self) -> tuple[int, ...]:
        """The shape of one stored sample. An axis that the file lacks has length 1."""
        return tuple(self.size(name) for name in self.stored_names[1:])

    @concerning("array")
    def default_array(self, order: AntennaOrder, panels: int) -> str | None:
        """The `array` that two antenna axes imply, as rows x columns.

        Axes that count the panels may come first.
        """
        sizes = [size for name, size in zip(self.names, self.shape, strict=True) if name == "antenna"]
        if panels > 1 and len(sizes) > 1:
            leading = list(itertools.accumulate(sizes, operator.mul))
            if panels not in leading:
                raise InvalidInputError(
                    f"The antenna axes have the lengths {tuple(sizes)}, and the first do not count the "
                    f"{panels} panels. Move the axes of the panels in front, or give array."
                )
            sizes = sizes[leading.index(panels) + 1 :]
        if len(sizes) > 2:
            sizes = [size for size in sizes if size > 1]
        if len(sizes) != 2:
            return None
        rows, columns = sizes if order == "row-major" else reversed(sizes)
        return f"{rows}x{columns}"

    @property
    def _order(self) -> list[int]:
        return sorted(range(len(self.names)), key=lambda axis: AXIS_NAMES.index(self.names[axis]))

    def ordered(self, array: Array) -> Array:
        """`array`, or some samples of it, as (sample, antenna[[, symbol], subcarrier]).

        Of several sample axes, or several antenna axes, the last runs fastest.
        """
        turned = array.transpose(self._order)
        return turned.reshape(math.prod(turned.shape[: self.names.count("sample")]), *self.sample_shape)

    def blocks(self, array: StoredArray, growth: int = 1) -> Iterator[Array]:
        """Yield `array` as `ordered` blocks of whole samples, which stay small if they grow by `growth`."""
        sample_axes = self._order[: self.names.count("sample")]
        steps, room = (
            list(self.shape),
            _BLOCK_BYTES // growth // (math.prod(self.sample_shape) * array.dtype.itemsize),
        )
        for axis in reversed(sample_axes):
            steps[axis] = min(self.shape[axis], max(room, 1))
            room //= self.shape[axis]
        for corner in itertools.product(*map(range, [0] * len(steps), self.shape, steps)):
            index = tuple(slice(start, start + step) for start, step in zip(corner, steps, strict=True))
            yield self.ordered(array.read(index))


def usual_names(rank: int) -> tuple[str, ...]:
    """The default axis names of an array in memory.

    Three or four axes are taken to be in the stored order.
    """
    return STORED_AXES[rank] if rank in (3, 4) else ()


def split_axes(text: str | None) -> tuple[str, ...]:
    """Split a text such as "Antennas, samples" into the names of axes."""
    return tuple(
        re.sub("(?<!axi)s$", "", word) for word in re.findall(r"[^\s,;()\[\]]+", (text or "").lower())
    )
