"""The sum over rays at every pair of antennas, where a simulation spends most of its time.

Links are taken `LANES` at a time, and each step is a loop over them with no branch or library call, which the
compiler turns into vector instructions. Hence the polynomials in place of sin, atan and exp; they are good to
about 1e-7. No lane reads another, so a link's result does not depend on its neighbours.

The array response is that of `chanest.geometry.steering`, which compiled code cannot call. Here it is a
recurrence: each element's phasor is its neighbour's times one phase step.
"""

from collections.abc import Callable

import numpy as np
from numpy import float32 as f32
from numpy.polynomial import Chebyshev, Polynomial
from numpy.typing import NDArray

from chanest.compiled import compiled
from chanest.simulation.antennas import Panel
from chanest.simulation.draws import LEVELS
from chanest.simulation.rays import Rays
from chanest.simulation.tables import COMMON
from chanest.types import Channels, Reals

LANES = 64
_ELEMENT = COMMON["sector_element"]
_FLOOR_DB, _GAIN_DB = float(_ELEMENT["floor_db"]), float(_ELEMENT["gain_dbi"])
_DB_PER_SQUARE_RAD = 12 / np.radians(_ELEMENT["beamwidth_deg"]) ** 2

# Rows of the work array, each `LANES` long. Both ends have a block of the rows that `_face` uses.
_AZIMUTH, _ZENITH, _FIELD_THETA, _FIELD_PHI, _ROW_TURNS, _COLUMN_TURNS = range(0, 6 * LANES, LANES)
_BS, _UT = 0, 6 * LANES
_AMPLITUDE, _CROSS, _REAL, _IMAG, _STEP_REAL, _STEP_IMAG, _PHASES = range(12 * LANES, 19 * LANES, LANES)
_WORK_SIZE = _PHASES + 4 * LANES

_step = compiled(
    cache=False,
    error_model="numpy",
    fastmath={"contract"},
    forceinline=True,
    no_cpython_wrapper=True,
    no_cfunc_wrapper=True,
)
"""Compiles a part of the kernel, with no entry from Python, which would double the time to compile."""


def sum_rays(rays: Rays, base_station: Panel, terminal: Panel, tap: NDArray[np.intp]) -> Channels:
    """(link, antenna, tap): the rays' coefficients, added up in the taps that `tap`, (ray,), names."""
    taps = int(tap.max()) + 1
    out = np.empty((rays.amplitude.shape[1], terminal.antennas * base_station.antennas, taps), np.complex64)
    order = np.argsort(tap, kind="stable")
    starts = np.searchsorted(tap[order], np.arange(taps + 1))
    angles, amplitude, cross, turns = (
        np.ascontiguousarray(values, f32)
        for values in (rays.angles_rad, rays.amplitude, rays.cross, rays.turns)
    )
    phases = np.ascontiguousarray(rays.phases)
    _sum_rays(angles, amplitude, cross, phases, turns, order, starts, base_station, terminal, out.view(f32))
    return out


def _polynomial(function: Callable[[Reals], Reals], start: float, end: float, degree: int) -> tuple[f32, ...]:
    """Coefficients, highest power first, that follow `function` from `start` to `end`."""
    series = Chebyshev.interpolate(function, degree, domain=[start, end])
    return tuple(series.convert(kind=Polynomial).coef[::-1].astype(f32))


_SINE = _polynomial(lambda square: np.sin(np.pi * np.sqrt(square)) / np.sqrt(square), 0, 0.25, 4)
_COSINE = _polynomial(lambda square: np.cos(np.pi * np.sqrt(square)), 0, 0.25, 5)
_ARCTAN = _polynomial(lambda square: np.arctan(np.sqrt(square)) / np.sqrt(square), 0, 1, 8)
_AMPLITUDE_OF_DB = _polynomial(
    lambda x: 10 ** ((_GAIN_DB - _FLOOR_DB / 2 - x) / 20), -_FLOOR_DB / 2, _FLOOR_DB / 2, 9
)


@_step
def _evaluate(coefficients: tuple[f32, ...], x: f32) -> f32:
    value = f32(0)
    for coefficient in coefficients:
        value = value * x + coefficient
    return value


@_step
def _phasor(turns: f32) -> tuple[f32, f32]:
    """Cosine and sine, from those of half the angle."""
    rest = turns - np.rint(turns)
    cosine, sine = _evaluate(_COSINE, rest * rest), rest * _evaluate(_SINE, rest * rest)
    return cosine * cosine - sine * sine, f32(2) * cosine * sine


@_step
def _angle_from_x(x: f32, y: f32) -> f32:
    """|atan2(y, x)|."""
    ratio = min(abs(x), abs(y)) / max(abs(x), abs(y), f32(1e-30))
    angle = ratio * _evaluate(_ARCTAN, ratio * ratio)
    angle = f32(np.pi / 2) - angle if abs(y) > abs(x) else angle
    return f32(np.pi) - angle if x < 0 else angle


@_step
def _face(panel: Panel, work: Reals) -> None:
    """From a ray's direction: the field of a vertical element, and the phase steps between elements."""
    axes, sector = panel.axes, panel.sector
    ahead_x, ahead_y, ahead_z, left_x, left_y = axes[0, 0], axes[0, 1], axes[0, 2], axes[1, 0], axes[1, 1]
    up_x, up_y, up_z = axes[2, 0], axes[2, 1], axes[2, 2]
    row_step, column_step = f32(-panel.row_spacing_wavelengths), f32(panel.column_spacing_wavelengths)
    for lane in range(LANES):
        cos_azimuth, sin_azimuth = _phasor(work[_AZIMUTH + lane] * f32(0.5 / np.pi))
        z, across = _phasor(work[_ZENITH + lane] * f32(0.5 / np.pi))
        x, y = across * cos_azimuth, across * sin_azimuth
        ahead = ahead_x * x + ahead_y * y + ahead_z * z
        left = left_x * x + left_y * y
        up = up_x * x + up_y * y + up_z * z
        # The field points against the part of the panel's up axis that lies across the ray. The small
        # constant settles its direction for a ray along that axis.
        theta = up_z * across - z * (up_x * cos_azimuth + up_y * sin_azimuth)
        theta = theta + f32(1e-12)
        phi = up_x * sin_azimuth - up_y * cos_azimuth
        level = np.sqrt(theta * theta + phi * phi)
        off_boresight = _angle_from_x(ahead, left), _angle_from_x(level, up)
        loss_db = f32(_DB_PER_SQUARE_RAD) * (off_boresight[0] ** 2 + off_boresight[1] ** 2)
        gain = _evaluate(_AMPLITUDE_OF_DB, min(loss_db, f32(_FLOOR_DB)) - f32(_FLOOR_DB / 2))
        scale = (gain if sector else f32(1)) / level
        work[_FIELD_THETA + lane], work[_FIELD_PHI + lane] = scale * theta, scale * phi
        work[_ROW_TURNS + lane], work[_COLUMN_TURNS + lane] = row_step * up, column_step * left


@_step
def _couple(base_station: Panel, terminal: Panel, port: int, work: Reals) -> None:
    """The coefficient between one terminal antenna and the top left element of one polarisation."""
    antenna, polarization = port // len(base_station.slants), port % len(base_station.slants)
    position, slant = (
        antenna % (terminal.rows * terminal.columns),
        antenna // (terminal.rows * terminal.columns),
    )
    ut_row = f32(position // terminal.columns - (terminal.rows - 1) / 2)
    ut_column = f32(position % terminal.columns - (terminal.columns - 1) / 2)
    bs_row, bs_column = f32((1 - base_station.rows) / 2), f32((1 - base_station.columns) / 2)
    bs_cos, bs_sin = base_station.slants[polarization, 0], base_station.slants[polarization, 1]
    ut_cos, ut_sin = terminal.slants[slant, 0], terminal.slants[slant, 1]
    for lane in range(LANES):
        work[_REAL + lane] = work[_IMAG + lane] = 0
    for entry in range(4):
        # A slant turns the field about the ray. `_from` weighs the vertical element's θ and φ fields.
        ut_from = (ut_cos, -ut_sin) if entry < 2 else (ut_sin, ut_cos)
        bs_from = (bs_cos, -bs_sin) if entry % 2 == 0 else (bs_sin, bs_cos)
        if not terminal.directional and abs(ut_from[0]) < 1e-7:
            continue
        crossed = entry == 1 or entry == 2
        for lane in range(LANES):
            size = work[_AMPLITUDE + lane] * (work[_CROSS + lane] if crossed else f32(1))
            size *= ut_from[0] * work[_UT + _FIELD_THETA + lane] + ut_from[1] * work[_UT + _FIELD_PHI + lane]
            size *= bs_from[0] * work[_BS + _FIELD_THETA + lane] + bs_from[1] * work[_BS + _FIELD_PHI + lane]
            turns = ut_row * work[_UT + _ROW_TURNS + lane] + ut_column * work[_UT + _COLUMN_TURNS + lane]
            turns += bs_row * work[_BS + _ROW_TURNS + lane] + bs_column * work[_BS + _COLUMN_TURNS + lane]
            cosine, sine = _phasor(turns + work[_PHASES + entry * LANES + lane])
            work[_REAL + lane] += size * cosine
            work[_IMAG + lane] += size * sine


@_step
def _prepare_steering(work: Reals, along_row: Reals) -> None:
    """Each column's phasor into `along_row`, (column, real or imaginary, lane), then the row step."""
    for lane in range(LANES):
        along_row[lane], along_row[LANES + lane] = 1, 0
        work[_STEP_REAL + lane], work[_STEP_IMAG + lane] = _phasor(work[_BS + _COLUMN_TURNS + lane])
    for column in range(1, len(along_row) // (2 * LANES)):
        pair = along_row[(column - 1) * 2 * LANES :]
        for lane in range(LANES):
            real, imag = pair[lane], pair[LANES + lane]
            pair[2 * LANES + lane] = real * work[_STEP_REAL + lane] - imag * work[_STEP_IMAG + lane]
            pair[3 * LANES + lane] = real * work[_STEP_IMAG + lane] + imag * work[_STEP_REAL + lane]
    for lane in range(LANES):
        work[_STEP_REAL + lane], work[_STEP_IMAG + lane] = _phasor(work[_BS + _ROW_TURNS + lane])


@_step
def _add_to_panel(work: Reals, along_row: Reals, sums: Reals) -> None:
    """Spread the coefficient from `_couple` over `sums`, (row, column, real or imaginary, lane)."""
    for row in range(len(sums) // len(along_row)):
        for column in range(len(along_row) // (2 * LANES)):
            phasor, total = along_row[column * 2 * LANES :], sums[row * len(along_row) + column * 2 * LANES :]
            for lane in range(LANES):
                real, imag = work[_REAL + lane], work[_IMAG + lane]
                cosine, sine = phasor[lane], phasor[LANES + lane]
                total[lane] = total[lane] + real * cosine - imag * sine
                total[LANES + lane] = total[LANES + lane] + real * sine + imag * cosine
        for lane in range(LANES):
            real, imag = work[_REAL + lane], work[_IMAG + lane]
            work[_REAL + lane] = real * work[_STEP_REAL + lane] - imag * work[_STEP_IMAG + lane]
            work[_IMAG + lane] = real * work[_STEP_IMAG + lane] + imag * work[_STEP_REAL + lane]


@_step
def _load(source: Reals, work: Reals) -> None:
    for lane in range(min(LANES, len(source))):
        work[lane] = source[lane]


@compiled(error_model="numpy", fastmath={"contract"})
def _sum_rays(
    angles: Reals,
    amplitude: Reals,
    cross: Reals,
    phases: NDArray[np.uint16],
    turns: Reals,
    order: NDArray[np.intp],
    tap_starts: NDArray[np.intp],
    base_station: Panel,
    terminal: Panel,
    out: Reals,
) -> None:
    """`out` is (link, antenna, real and imaginary part of each tap)."""
    links, antennas = out.shape[0], out.shape[1]
    panel_size = base_station.rows * base_station.columns * 2 * LANES
    work = np.empty(_WORK_SIZE, f32)
    along_row = np.empty(base_station.columns * 2 * LANES, f32)
    sums = np.empty(antennas * 2 * LANES, f32)
    for index in range(_WORK_SIZE):
        work[index] = index // LANES * LANES in (_BS + _FIELD_THETA, _UT + _FIELD_THETA)
    for first in range(0, links, LANES):
        for tap in range(len(tap_starts) - 1):
            for index in range(len(sums)):
                sums[index] = 0
            for ray in order[tap_starts[tap] : tap_starts[tap + 1]]:
                for end in range(2):
                    panel, rows = (base_station, work[_BS:]) if end == 0 else (terminal, work[_UT:])
                    if panel.directional:
                        _load(angles[2 * end, ray, first:], rows[_AZIMUTH:])
                        _load(angles[2 * end + 1, ray, first:], rows[_ZENITH:])
                        _face(panel, rows)
                _load(amplitude[ray, first:], work[_AMPLITUDE:])
                _load(cross[ray, first:], work[_CROSS:])
                for entry in range(4):
                    levels, common, row = (
                        phases[entry, ray, first:],
                        turns[ray, first:],
                        work[_PHASES + entry * LANES :],
                    )
                    for lane in range(min(LANES, len(levels))):
                        row[lane] = f32(levels[lane]) * f32(1 / LEVELS) + common[lane]
                _prepare_steering(work, along_row)
                for port in range(len(sums) // panel_size):
                    _couple(base_station, terminal, port, work)
                    _add_to_panel(work, along_row, sums[port * panel_size : (port + 1) * panel_size])
            for lane in range(min(LANES, links - first)):
                for antenna in range(antennas):
                    out[first + lane, antenna, 2 * tap] = sums[2 * antenna * LANES + lane]
                    out[first + lane, antenna, 2 * tap + 1] = sums[(2 * antenna + 1) * LANES + lane]
