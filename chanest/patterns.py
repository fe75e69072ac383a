"""A measured array: each antenna's complex response on a grid of directions, and splines through them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.fft
from scipy.interpolate import NdBSpline, make_interp_spline

from chanest.errors import InvalidInputError, LimitExceededError
from chanest.types import Channels, Mask, Reals

PATTERN_KEYS = ("azimuth_deg", "elevation_deg", "response")
MAX_PATTERN_VALUES = 2**24
_MAX_ANGLES = 3601
_DEGREE = 7
"""The degree of the splines. For 4 × 8 elements measured every 10°, their error is −49 dB, and that of cubic
ones −39 dB. Unlike a Fourier series, splines also suit a pattern that covers only part of the sphere."""
_WRAPPED = 24  # azimuths that are repeated at either end of a whole circle
_ALIASED_SHARE = 0.03  # of the power in the highest tenth of the pattern's angular frequencies


@dataclass(frozen=True, eq=False)
class Pattern:
    azimuth_deg: Reals
    """Rising, without a jump at ±180°."""
    elevation_deg: Reals
    response: Channels
    """(antenna, elevation, azimuth, field). If there are two fields, they are the vertical and the
    horizontal."""

    @classmethod
    def of(cls, arrays: Mapping[str, Any]) -> Self:
        """From the arrays of `PATTERN_KEYS`, which are checked and put in order."""
        if missing := [key for key in PATTERN_KEYS if key not in arrays]:
            raise InvalidInputError(
                f"A pattern needs azimuth_deg, elevation_deg and response, but lacks {' and '.join(missing)}."
            )
        azimuths, elevations = (_angles(key, arrays[key]) for key in PATTERN_KEYS[:2])
        response = _response(arrays["response"], len(elevations), len(azimuths))
        if np.abs(elevations).max() > 90:
            raise InvalidInputError("A pattern's elevation_deg counts up from the horizon, from −90 to 90.")
        azimuths, columns = np.unique(np.round(azimuths % 360, 9) % 360, return_index=True)
        gaps = np.diff(azimuths, prepend=azimuths[-1] - 360)
        first = int(gaps.argmax())
        azimuths = np.r_[azimuths[first:], azimuths[:first] + 360]
        azimuths -= 360 * np.rint((azimuths[0] + azimuths[-1]) / 720)
        elevations, rows = np.unique(elevations, return_index=True)
        pattern = cls(azimuths, elevations, response[:, rows][:, :, np.roll(columns, -first)])
        pattern._require_fine_steps()
        return pattern

    def _require_fine_steps(self) -> None:
        if len(self.azimuth_deg) < 4:
            raise InvalidInputError("A pattern needs at least four different azimuths.")
        if np.ptp(self.azimuth_deg) <= 2 * np.pi + 1e-6:
            raise InvalidInputError("A pattern's azimuth_deg spans under 7°. Give degrees, not radians.")
        for axis, name in ((2, "azimuth_deg"), (1, "elevation_deg")):
            if (count := self.response.shape[axis]) >= 12:
                spectra = scipy.fft.fft(np.moveaxis(self.response, axis, -1) * np.hanning(count + 2)[1:-1])
                powers = np.sum(np.abs(spectra) ** 2, axis=(0, 1, 2))
                if powers[np.abs(scipy.fft.fftfreq(count)) >= 0.45].sum() > _ALIASED_SHARE * powers.sum():
                    raise InvalidInputError(
                        f"The pattern's response jumps from one {name} to the next. Measure it in finer "
                        "steps, and with its phases counted from the middle of the array."
                    )

    @property
    def antennas(self) -> int:
        return len(self.response)

    @property
    def fields(self) -> int:
        return int(self.response.shape[3])

    @cached_property
    def is_whole_circle(self) -> bool:
        return bool(360 - np.ptp(self.azimuth_deg) < 1.5 * np.diff(self.azimuth_deg).max())

    @cached_property
    def bounds_rad(self) -> Reals:
        """(2, 2): the lowest azimuth and elevation, then the highest."""
        azimuths = (
            self.azimuth_deg[0] + np.array([0, 360]) if self.is_whole_circle else self.azimuth_deg[[0, -1]]
        )
        return np.radians(np.column_stack([azimuths, self.elevation_deg[[0, -1]]]))

    def unwrapped(self, angles_rad: Reals) -> Reals:
        """`angles_rad`, (direction, 2), with each azimuth within half a turn of the pattern's middle."""
        turns = np.rint((angles_rad[:, 0] - self.bounds_rad[:, 0].mean()) / (2 * np.pi))
        return angles_rad - np.outer(turns, [2 * np.pi, 0])

    def covers(self, angles_rad: Reals) -> Mask:
        """Whether the pattern covers each direction, (direction,).

        A single cut counts for every elevation.
        """
        angles_rad = self.unwrapped(angles_rad)
        inside = np.abs(angles_rad - angles_rad.clip(*self.bounds_rad)) < 1e-6
        return np.asarray(inside[:, 0] & (inside[:, 1] | (len(self.elevation_deg) == 1)))

    @cached_property
    def _spline(self) -> NdBSpline:
        azimuths, elevations, values = (
            self.azimuth_deg,
            self.elevation_deg,
            self.response.transpose(2, 1, 3, 0),
        )
        if self.is_whole_circle:
            turns, columns = np.divmod(np.arange(-_WRAPPED, len(azimuths) + _WRAPPED), len(azimuths))
            azimuths, values = azimuths[columns] + 360 * turns, values[columns]
        if len(elevations) == 1:
            elevations, values = elevations + np.arange(2), np.repeat(values, 2, axis=1)
        splines = []
        for angles_deg in (azimuths, elevations):
            splines.append(
                make_interp_spline(np.radians(angles_deg), values, min(_DEGREE, len(angles_deg) - 1))
            )
            values = splines[-1].c.swapaxes(0, 1)
        return NdBSpline(tuple(each.t for each in splines), values, tuple(each.k for each in splines))

    def at(self, angles_rad: Reals, derivative: tuple[int, int] = (0, 0)) -> Channels:
        """Interpolate the response, (field, direction, antenna), at azimuths and elevations, (direction, 2).

        A direction outside the pattern is moved to its edge.
        """
        inside = self.unwrapped(angles_rad).clip(*self.bounds_rad)
        return np.asarray(self._spline(inside, nu=derivative).swapaxes(0, 1))


def _angles(key: str, given: Any) -> Reals:
    angles = np.asarray(given)
    is_list = angles.dtype.kind in "iuf" and 0 < angles.size == max(angles.shape, default=1) <= _MAX_ANGLES
    if not is_list or not np.isfinite(angles).all():
        raise InvalidInputError(f"A pattern's {key} must be one list of up to {_MAX_ANGLES:,} finite angles.")
    return angles.astype(float).ravel()


def _response(given: Any, elevations: int, azimuths: int) -> Channels:
    response = np.asarray(given)
    require_pattern_size(response.size)
    if response.ndim == 2 and elevations == 1:
        response = response[:, None]
    shape = response.shape
    if response.dtype.kind not in "iufc" or shape[1:] not in [
        (elevations, azimuths, *n) for n in ((), (1,), (2,))
    ]:
        raise InvalidInputError(
            f"A pattern's response must be numbers of the shape (antenna, {elevations}, {azimuths}) for its "
            f"elevations and azimuths, with a last axis of 2 for two polarisations. It is {shape}."
        )
    if not np.isfinite(response).all() or not response.any():
        raise InvalidInputError("A pattern's response must be finite, and not 0 throughout.")
    if not response.imag.any() and np.mean(response.real < -1) > 0.5:
        raise InvalidInputError("The pattern's response seems to be in dB. Give complex amplitudes.")
    return response.astype(complex).reshape(*shape[:3], -1)


def require_pattern_size(values: int) -> None:
    if values > MAX_PATTERN_VALUES:
        raise LimitExceededError(
            f"The pattern has {values:,} values, over the limit of {MAX_PATTERN_VALUES:,}. Use coarser steps."
        )
