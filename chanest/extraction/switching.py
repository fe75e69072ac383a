"""When a sounder samples: its symbols, and the moments at which a switched array reads each antenna."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from chanest.errors import InvalidInputError
from chanest.extraction.axes import Axis, SwitchedSymbols, Uniform
from chanest.extraction.beams import Beams
from chanest.geometry import steering
from chanest.types import Indices, Reals

_MOST_TURNS = 4
"""The most turns of a path's phase from one symbol to the next, or over one scan of the antennas. Larger
Doppler shifts are not sought."""
_AMBIGUOUS = 0.5  # the share of a path's energy from which another direction can stand in for a shift


@dataclass(frozen=True, eq=False)
class Clock:
    axis: Uniform
    duration_s: float
    """1 / a cell of Doppler shift."""
    port_times_s: Reals
    """(port,): the mean time of each port's samples. Time 0 is the first sample."""

    @property
    def is_switched(self) -> bool:
        return isinstance(self.axis, SwitchedSymbols)


def clock_of(
    symbols: int,
    interval_s: float | None,
    times_s: Sequence[float],
    order: Indices,
    array_axes: Sequence[Axis],
) -> Clock | None:
    """The sounder's timing, or None if it cannot measure a Doppler shift.

    `order`, (port, element), gives the index of each one's antenna in the data.
    """
    if symbols > 1 and not interval_s:
        raise InvalidInputError(
            "Doppler shifts need the time between symbols. Give symbol_interval_s.",
            fields=["symbol_interval_s"],
        )
    if len(times_s) not in (0, order.size):
        raise InvalidInputError(
            f"antenna_times_s has {len(times_s)} entries for {order.size} antennas.",
            fields=["antenna_times_s"],
        )
    by_port_s = (np.array(times_s) - min(times_s))[order] if times_s else np.zeros(order.shape)
    port_times_s = by_port_s.mean(axis=1)
    lags_s = by_port_s - port_times_s[:, None]
    scan_s = float(np.ptp(lags_s))
    if np.ptp(lags_s, axis=0).max() > 1e-3 * scan_s:
        raise InvalidInputError(
            "antenna_times_s must read the elements in one order and at one pace on every polarisation. "
            "Otherwise describe the array by a pattern, in which each antenna is an element.",
            fields=["antenna_times_s"],
        )
    if symbols == 1 and not scan_s:
        return None
    cycle_s = interval_s if interval_s and symbols > 1 else scan_s
    if scan_s > _MOST_TURNS * cycle_s:
        raise InvalidInputError(
            f"antenna_times_s spans {scan_s:g} s, but a symbol lasts {cycle_s:g} s. Give both in seconds.",
            fields=["antenna_times_s"],
        )
    axis = Uniform(symbols)
    if scan_s:
        turns = _first_ambiguity(lags_s[0] / cycle_s, array_axes)
        if symbols == turns == 1:
            raise InvalidInputError(
                "In the order of antenna_times_s, a Doppler shift looks like a change of direction. Give "
                "several symbols, or leave antenna_times_s out if nothing moves during a scan.",
                fields=["antenna_times_s"],
            )
        axis = SwitchedSymbols(symbols, lags_s[0] / (symbols * cycle_s), symbols * turns / 2)
    return Clock(axis, symbols * cycle_s, port_times_s + (symbols - 1) / 2 * cycle_s)


def _first_ambiguity(lags: Reals, array_axes: Sequence[Axis]) -> int:
    """The smallest Doppler shift, in whole turns per cycle, that looks like a change of direction.

    The elements are read at `lags`, as shares of the cycle.
    """
    beams, turns = Beams(array_axes), np.arange(1, 2 * _MOST_TURNS)
    shifted = beams.vectors(np.array([len(beams) // 2]))[0] * steering(lags, turns)
    is_ambiguous = beams.spectrum(shifted.T[None], slice(None), None).max(axis=0) > _AMBIGUOUS
    return int(turns[is_ambiguous].min(initial=2 * _MOST_TURNS))
