"""The paths of one snapshot: add the residual's peaks, refine all paths, drop the doubtful, and repeat.

1. `search` the residual on a grid of half a resolution cell. A peak counts if noise would give it in under
   one snapshot in 10,000.
2. `fit` all paths together, by Levenberg-Marquardt steps.
3. `judge` them, and drop those that the data do not support.

At first a peak is taken only if it stands well above the power in its own beam at nearby delays. Once no such
peak is left, `dense` multipath is fitted to the residual, in turn with the paths, and all three steps whiten
the data by its covariance. If the residual looks like clusters of paths instead, every peak is taken.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from chanest.extraction.array_error import without_array_error
from chanest.extraction.beams import Beams
from chanest.extraction.dense import Dense, DenseFitter
from chanest.extraction.fit import Data, Fit, refine
from chanest.extraction.judge import Background, background_of, doubtful
from chanest.extraction.model import Model
from chanest.extraction.rays import are_rays, strongest_ray
from chanest.extraction.search import Peaks, Residual, Search, leakage, least_level
from chanest.extraction.sounder import Sounder
from chanest.types import Array, Reals

_STEPS, _FINAL_STEPS = 8, 30
_REFUSALS = 6  # rounds without gain after which the residual is taken to hold no more plane waves
_TENTATIVE = 0.4
"""Under dense multipath, a peak is tried from this share of the threshold on. Until a path is fitted, its
power counts as dense multipath, which hides it."""


@dataclass(frozen=True)
class Snapshot:
    """What SAGE found in one snapshot.

    The data were divided by `scale`, so that single precision holds them.
    """

    scale: float
    data: Data
    fit: Fit | None
    """None without a path."""
    residual: Residual
    background: Background
    dense: Dense | None = None

    @property
    def cells(self) -> Reals:
        return self.fit.cells if self.fit else np.zeros((0, self.data.model.parameters))

    @property
    def explained_share(self) -> float:
        return max(1 - self.residual_share, 0.0) if self.fit else 0.0

    @property
    def residual_share(self) -> float:
        return float(np.vdot(self.residual.values, self.residual.values).real / self.data.y.size)


class Sage:
    def __init__(self, sounder: Sounder, max_paths: int, search: Search | None = None) -> None:
        """`search` may be that of a sounder with the same arrays and as many cells of delay."""
        self.sounder, axis = sounder, sounder.band.axis
        self.search = search or Search(
            Beams(sounder.beam_axes), len(sounder.antenna_order), axis.bins, bool(sounder.clock)
        )
        self.max_paths = min(max_paths, max(self.search.beams.elements * axis.size // 3, 1))

    def extract(self, sample: Array, check_in: Callable[[], object] = lambda: None) -> Snapshot:
        """`sample` is finite. `check_in` is called in every round, and may raise to cancel."""
        y, delay_axis = self.sounder.arrange(sample)
        scale = float(np.sqrt(np.vdot(y, y).real / y.size)) or 1.0
        y *= 1 / scale
        data = Data(Model(self.search.beams.axes, delay_axis, self.sounder.squint), y)
        return _Run(self, scale, data, check_in).finish()


class _Run:
    """The rounds on one snapshot."""

    def __init__(self, sage: Sage, scale: float, data: Data, check_in: Callable[[], object]) -> None:
        self._search, self._max_paths, self._scale, self._check_in = (
            sage.search,
            sage.max_paths,
            scale,
            check_in,
        )
        self._white, self._axis = data, data.model.delay_axis
        self._fitter = DenseFitter(sage.search.beams, self._axis, least_level(sage.search, data.y.size))
        self._strongest_ray = 0.0

    def finish(self) -> Snapshot:
        state = self._state(self._white, None, None)
        if self._fitter.is_suited:
            state = self._without_dense(state)
        if state.dense or not self._fitter.is_suited:
            state = self._grown(state, self._no_rays)
        if state.fit:
            tolerance = 0.05 * state.background.level.min()
            if (final := refine(state.fit, tolerance, _FINAL_STEPS)) is not state.fit or state.dense:
                state = self._settled(final, state, tolerance)
        return state

    def _without_dense(self, state: Snapshot) -> Snapshot:
        """Adds paths until the residual looks like noise, or like dense multipath, which is then fitted."""
        dense, is_clustered = None, False

        def chosen(state: Snapshot, peaks: Peaks) -> Peaks:
            nonlocal dense, is_clustered
            if peaks and not is_clustered and (clear := self._clear(state.residual, peaks)):
                return clear
            dense, is_clustered = self._fitter.first(state.residual.values, bool(peaks)), True
            return peaks[np.full(len(peaks), not dense)]

        state = self._grown(state, chosen)
        return self._settled(state.fit, replace(state, dense=dense), state.residual.floor) if dense else state

    def _grown(self, state: Snapshot, chosen: Callable[[Snapshot, Peaks], Peaks]) -> Snapshot:
        """Add paths at the peaks that `chosen` picks, round after round, until it picks none."""
        threshold, barred, refusals = self._search.threshold, np.zeros(len(self._axis.grid)), 0
        while (room := self._max_paths - len(state.cells)) > 0 and refusals < _REFUSALS:
            self._check_in()
            least = (_TENTATIVE if state.dense else 1) * threshold * state.residual.level
            if not (peaks := chosen(state, state.residual.peaks(np.maximum(least, barred), -(-room // 2)))):
                break
            tolerance = max(1e-3 * peaks.energies[-1], state.residual.floor)
            fit = refine(Fit(state.data, np.vstack([state.cells, peaks.cells])), tolerance, _STEPS)
            trial = self._settled(fit, state, tolerance)
            gain = trial.data.energy(state.residual.values) - trial.data.energy(trial.residual.values)
            if gain > peaks.energies[-1] / 2:
                state = trial
            else:  # these peaks are no plane waves, and must not hide weaker ones at other delays
                barred = np.maximum(barred, 2 * peaks.energies @ leakage(self._axis, peaks.cells[:, -1]))
                refusals += 1
        return state

    def _clear(self, residual: Residual, peaks: Peaks) -> Peaks:
        levels = residual.beam_levels(self._search.beams.vectors(peaks.beams), peaks.cells[:, -1])
        return peaks[peaks.energies > self._search.threshold * levels]

    def _no_rays(self, state: Snapshot, peaks: Peaks) -> Peaks:
        if not (peaks and (dense := state.dense)):
            return peaks
        gains, fit = state.residual.gains(peaks), state.fit
        seen = (
            (np.r_[fit.energies(), peaks.energies], np.r_[fit.gains, gains])
            if fit
            else (peaks.energies, gains)
        )
        self._strongest_ray = self._strongest_ray or strongest_ray(dense, state.data.y.size, *seen)
        return peaks[~are_rays(dense, self._strongest_ray, peaks.energies, gains)]

    def _settled(self, fit: Fit | None, state: Snapshot, tolerance: float) -> Snapshot:
        """Refit the dense multipath and drop the doubtful paths of `fit`, until none is left to drop."""
        while True:
            data = self._white
            if dense := self._refitted(fit, state):
                data = Data(data.model, data.y, dense.whitening(self._axis))
            if fit and fit.data is not data:
                fit = refine(Fit(data, fit.cells), tolerance, 1)
            state = self._state(data, fit, dense)
            if not fit:
                return state
            dropped = doubtful(fit, state.background, self._search.threshold)
            if dense:
                dropped |= are_rays(dense, self._strongest_ray, fit.energies(), fit.gains)
            if not dropped.any():
                return state
            kept = fit.cells[~dropped]
            fit = refine(Fit(data, kept), tolerance, _STEPS) if len(kept) else None

    def _refitted(self, fit: Fit | None, state: Snapshot) -> Dense | None:
        """The dense multipath in what `fit` leaves, starting from that of `state`."""
        if not state.dense:
            return None
        residual = state.residual.values if fit is state.fit else fit.residual() if fit else self._white.y
        if state.fit and state.data.whitening and state.background.array_error:
            residual = without_array_error(
                state.fit, residual, state.background.error_level / state.residual.floor
            )
        return self._fitter.refit(residual, state.dense)

    def _state(self, data: Data, fit: Fit | None, dense: Dense | None) -> Snapshot:
        residual = Residual(self._search, data, fit.residual() if fit else data.y)
        return Snapshot(
            self._scale, data, fit, residual, background_of(fit, residual, self._search.threshold), dense
        )
