"""Orthogonal matching pursuit (OMP) over the array's oversampled DFT, for a whole batch at once.

The model is y = A h + n with h ≈ D t and t sparse. D has 4N plane waves: the DFT oversampled twice on each
axis of a planar panel, or four times along a linear one. Each step takes the atom that best matches the
residual and orthogonalises it against those taken before, so no step solves a least-squares problem.
"""

import numpy as np
import scipy.fft

from chanest.estimation.estimator import VectorEstimator
from chanest.estimation.observation import Observation
from chanest.estimation.options import Estimate
from chanest.geometry import Geometry, steering
from chanest.threads import parallel_map, row_blocks
from chanest.types import Array, Channels

_BLOCK_ENTRIES = 2**20  # of the orthonormal bases of the rows that are pursued together
_NEGLIGIBLE = 1e-20  # a share of power that is only rounding


class Omp(VectorEstimator):
    """OMP that stops once the residual's mean power is down to the noise variance."""

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry

    def estimate_vectors(self, observation: Observation) -> Estimate:
        y, dictionary = observation.vectors, _Dictionary(self._geometry, observation)
        noise_energy = y.shape[1] * observation.noise_variance
        estimates = np.zeros((len(y), dictionary.antennas), y.dtype)

        def pursue(block: slice) -> None:
            pursuit = _Pursuit(dictionary, y[block], block.start)
            while pursuit.keep(_energy(pursuit.residual) > noise_energy[pursuit.rows]):
                pursuit.step()
                estimates[pursuit.rows] = pursuit.estimate

        parallel_map(pursue, dictionary.blocks(len(y)))
        return Estimate(estimates)


class GenieOmp(VectorEstimator):
    """OMP at the order, from zero up, whose estimate is nearest `truth`, which is shaped like y.

    No receiver can do this. It bounds what any stopping rule could reach.
    """

    def __init__(self, geometry: Geometry, truth: Channels) -> None:
        self._geometry, self._truth = geometry, np.moveaxis(truth, 1, -1).reshape(-1, truth.shape[1])

    def estimate_vectors(self, observation: Observation) -> Estimate:
        y, dictionary = observation.vectors, _Dictionary(self._geometry, observation)
        matrix = dictionary.matrix
        gain = 1.0 if matrix is None else np.linalg.norm(matrix, 2) ** 2
        estimates = np.zeros((len(y), dictionary.antennas), y.dtype)

        def pursue(block: slice) -> None:
            channels = np.asarray(self._truth[block], np.complex128)
            noise = y[block] - (channels if matrix is None else channels @ matrix.T)
            least_error, fitted_noise = _energy(channels), np.zeros(len(channels))
            pursuit = _Pursuit(dictionary, y[block], 0)
            # The noise within the span of the atoms taken stays in the error at every higher order. Once it
            # alone outweighs the least error so far, no higher order can win.
            while pursuit.keep(fitted_noise[pursuit.rows] < gain * least_error[pursuit.rows]):
                rows, direction = pursuit.rows, pursuit.step()
                fitted_noise[rows] += np.abs(np.vecdot(direction, noise[rows])) ** 2
                error = _energy(pursuit.estimate - channels[rows])
                better = error < least_error[rows]
                least_error[rows[better]] = error[better]
                estimates[block.start + rows[better]] = pursuit.estimate[better]

        parallel_map(pursue, dictionary.blocks(len(y)))
        return Estimate(estimates)


class _Dictionary:
    """The atoms D and their images A D. D is never formed, and has no rows for dropped antennas."""

    def __init__(self, geometry: Geometry, observation: Observation) -> None:
        self._geometry, layout = geometry, geometry.array
        self.antennas, (panels, rows, columns) = geometry.layout.antennas, layout.shape
        panel = (rows, columns) if layout.order == "row-major" else (columns, rows)
        oversampling = 2 if min(panel) > 1 else 4
        self._grid = (panels, *panel)
        self._bins = (panels, *(oversampling * size if size > 1 else 1 for size in panel))
        self._waves = [
            steering(range(size), np.arange(bins) / bins)
            for size, bins in zip(self._grid, self._bins, strict=True)
        ]
        self.matrix = None if observation.matrix is None else observation.matrix.values
        self.observations = self.antennas if self.matrix is None else len(self.matrix)
        if self.matrix is not None:
            matched = self._spectrum(self.matrix.conj())
            energy = _energy(matched.T)
            seen = energy > _NEGLIGIBLE * energy.max()
            self._matched = np.divide(matched, np.sqrt(energy), out=np.zeros_like(matched), where=seen)

    def blocks(self, samples: int) -> list[slice]:
        return row_blocks(samples, max(1, _BLOCK_ENTRIES // (self.observations * self.antennas)))

    def best_atoms(self, residual: Array) -> Array:
        """For each residual, the atom (sample, antenna) whose normalised image matches it best."""
        match = self._spectrum(residual) if self.matrix is None else residual @ self._matched
        best = np.unravel_index(np.argmax(match.real**2 + match.imag**2, axis=1), self._bins)
        panel, slow, fast = (waves[bins] for waves, bins in zip(self._waves, best, strict=True))
        atoms: Array = (panel[:, :, None] * slow[:, None, :])[..., None] * fast[:, None, None, :]
        atoms, kept = atoms.reshape(len(residual), -1), self._geometry.antenna_indices
        return atoms if kept is None else atoms[:, kept]

    def _spectrum(self, vectors: Array) -> Array:
        spectrum: Array = self._geometry.on_array(vectors).reshape(-1, *self._grid)
        for axis, bins in enumerate(self._bins, 1):
            spectrum = scipy.fft.fft(spectrum, bins, axis=axis) if bins > 1 else spectrum
        return spectrum.reshape(len(vectors), -1)


class _Pursuit:
    """The state of the rows still being pursued. `rows` numbers them, counting from `first_row`."""

    def __init__(self, dictionary: _Dictionary, y: Channels, first_row: int) -> None:
        self._dictionary = dictionary
        self._order = 0
        self._last_order = min(dictionary.observations, dictionary.antennas)
        self.rows: Array = first_row + np.arange(len(y))
        self.residual = np.array(y, np.complex128)
        self.estimate: Array = np.zeros((len(y), dictionary.antennas), np.complex128)
        self._floor = _NEGLIGIBLE * _energy(self.residual)
        # Orthonormal directions of observation space and, given an A, the channels that A maps to them.
        self._basis: Array = np.empty((len(y), self._last_order, dictionary.observations), np.complex128)
        source_size = 0 if dictionary.matrix is None else dictionary.antennas
        self._sources: Array = np.empty((len(y), self._last_order, source_size), np.complex128)

    def keep(self, wanted: Array) -> bool:
        """Go on only with the `wanted` rows that have something left to explain. False if none has."""
        wanted = wanted & (_energy(self.residual) > self._floor)
        if self._order == self._last_order or not wanted.any():
            return False
        # The last rows move into the gaps, which copies far less than closing ranks would.
        count = np.count_nonzero(wanted)
        gaps, movers = np.flatnonzero(~wanted[:count]), count + np.flatnonzero(wanted[count:])
        for state in (self.rows, self.residual, self.estimate, self._floor):
            state[gaps] = state[movers]
        for vectors in (self._basis, self._sources):
            vectors[gaps, : self._order] = vectors[movers, : self._order]
        self.rows, self._floor = self.rows[:count], self._floor[:count]
        self.residual, self.estimate = self.residual[:count], self.estimate[:count]
        self._basis, self._sources = self._basis[:count], self._sources[:count]
        return True

    def step(self) -> Array:
        """Add one atom to every row. Returns the unit direction (sample, observation) that it adds."""
        matrix, basis = self._dictionary.matrix, self._basis[:, : self._order]
        atoms = self._dictionary.best_atoms(self.residual)
        images = atoms if matrix is None else atoms @ matrix.T
        overlaps = (basis @ images.conj()[:, :, None]).conj().mT
        direction: Array = images - (overlaps @ basis)[:, 0]
        energy = _energy(direction)
        is_new = energy > 1e-12 * _energy(images)  # false once the atoms span all that A can observe
        scale = np.divide(1, np.sqrt(energy), out=np.zeros_like(energy), where=is_new)[:, None]
        self._floor[~is_new] = np.inf
        self._basis[:, self._order] = source = direction = direction * scale
        if matrix is not None:
            source = (atoms - (overlaps @ self._sources[:, : self._order])[:, 0]) * scale
            self._sources[:, self._order] = source
        amplitude = np.vecdot(direction, self.residual)[:, None]
        self.residual -= amplitude * direction
        self.estimate += amplitude * source
        self._order += 1
        return direction


def _energy(vectors: Array) -> Array:
    energy: Array = np.vecdot(vectors, vectors).real
    return energy
