"""Learning from what a receiver sees: its links' mode vectors, each at an SNR of its own.

A mode gathers the power of many pilots, so its vector is far cleaner than they are. EM on such vectors takes
each one's posterior second moment for the outer product of a clean channel.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from chanest.array_library import squared_magnitudes
from chanest.estimation.mixture.backend import Backend, Moments
from chanest.estimation.mixture.em import Family, m_step
from chanest.estimation.mixture.mixture import Mixture
from chanest.estimation.mixture.structures import STRUCTURES
from chanest.estimation.observation import Observation
from chanest.estimation.receiver.posterior import ModeVectors, mode_beliefs, unevenness
from chanest.estimation.settings import FitSettings
from chanest.estimation.vectors.posterior import VectorPosterior, VectorPrior, shapes_of
from chanest.estimation.wideband.estimator import WidebandEstimator
from chanest.metrics import ratio_db
from chanest.threads import parallel_map
from chanest.types import Array, Channels, Indices, Mask, Reals

LEAST_SNR, LEAST_LINK_SNR = 0.3, 30.0
"""Of a vector that is learned from, and of all of its link's together.

A fainter link's modes follow its noise.
"""
PRIOR_VECTORS = (1.0, 30.0)
"""For each component on average, the starting mixture counts as so many vectors. Held-out ones choose."""
MOST_ITERATIONS, PATIENCE = 40, 3
CLEAR_GAIN = 1.5
"""In standard errors over the held-out links. A smaller gain leaves the starting mixture as it is."""


class Seen(NamedTuple):
    """The vectors of some links, and what else those showed.

    Attributes:
        y: (vector, antenna), in noise of unit variance.
        snrs: What each one's link expected of it.
        samples: Its sample.
        spread_weights: The sum of the links' posteriors over the Doppler spreads.
        powers: Each link's power per entry, in the units of y.
    """

    y: Channels
    snrs: Reals
    samples: Indices
    spread_weights: Reals
    powers: Reals

    @classmethod
    def of(cls, estimator: WidebandEstimator, observation: Observation, samples: Indices) -> "Seen":
        """From the pilots of `observation`, whose samples have these numbers."""
        receiver = estimator.receiver(observation)

        def of_block(block: tuple[Indices, Indices, Observation]) -> "Seen":
            slots, amplitudes, gain = estimator.slots(block[2], block[1])
            parts = []
            for latest, found, members, is_done in receiver.on_pilots(slots)[0]:
                for layer, link in enumerate(latest.links):
                    vectors = ModeVectors.of(
                        link, latest.coefficients[layer], latest.noise.level / found.level
                    )
                    is_clear = is_done & (
                        link.snrs.sum(axis=(1, 2, 3, 4)) * vectors.y.shape[1] > LEAST_LINK_SNR
                    )
                    rows = vectors.places[0]
                    y, snrs = vectors.y, vectors.snrs
                    if not latest.is_plain:  # interference leaves more noise in a link's vectors
                        noise = unevenness(latest, layer).mean(axis=1).clip(min=1)[rows]
                        y, snrs = y * noise[:, None] ** -0.5, snrs / noise
                    is_kept = (snrs > LEAST_SNR) & is_clear[rows]
                    powers = (
                        link.powers.sum(axis=1)
                        / len(link.grid.comb.tones)
                        * (amplitudes[members] / gain) ** 2
                    )
                    own = y[is_kept], snrs[is_kept], samples[block[0][members]][rows[is_kept]]
                    parts.append(
                        cls(*own, link.in_time.spread_weights[is_clear].sum(axis=0), powers[is_done])
                    )
            return cls.joined(parts)

        return cls.joined(parallel_map(of_block, list(estimator.blocks(observation))))

    @classmethod
    def joined(cls, parts: list["Seen"]) -> "Seen":
        y, snrs, samples, weights, powers = zip(*parts, strict=True)
        of_vectors = np.concatenate(y), np.concatenate(snrs), np.concatenate(samples)
        return cls(*of_vectors, np.sum(weights, axis=0), np.concatenate(powers))

    def vectors(self, chosen: Mask | Indices) -> "Seen":
        return self._replace(y=self.y[chosen], snrs=self.snrs[chosen], samples=self.samples[chosen])

    def posterior(self, mixture: Mixture, backend: Backend, with_errors: bool = False) -> VectorPosterior:
        return VectorPrior(mixture, backend).posterior(self.y, mode_beliefs(self.snrs), with_errors)

    def errors(self, mixture: Mixture, backend: Backend) -> Reals:
        """Stein's unbiased estimate of each vector's ‖ĥ − h‖². A posterior mean's slope is its variance."""
        posterior = self.posterior(mixture, backend, with_errors=True)
        assert posterior.error_variance is not None
        return np.asarray(
            (squared_magnitudes(self.y - posterior.h) - 1 + 2 * posterior.error_variance).sum(axis=1)
        )


@dataclass(frozen=True, eq=False)
class Refinement:
    """`mixture`, how EM came to it, and the NMSE on the held-out vectors before and after."""

    mixture: Mixture
    report: dict[str, Any]
    nmse_db: tuple[float, float] | None


def refined_mixture(
    start: Mixture,
    seen: Seen,
    is_held_out: Mask,
    settings: FitSettings,
    backend: Backend,
    tick: Callable[[float], None],
) -> Refinement:
    """EM from `start`, for as long as the held-out vectors gain, and then once more on all vectors."""
    start, fitted, held_out = shapes_of(start), seen.vectors(~is_held_out), seen.vectors(is_held_out)
    report = {"iterations": 0, "converged": True, "stopped_by": "converged"}
    if len(fitted.y) == 0 or len(held_out.y) == 0:
        return Refinement(start, report, None)
    structure = STRUCTURES[settings.covariance](start.basis.layout, settings.oversampling)
    # Each link counts by its relative error, so that a strong one does not decide for the others.
    first, link_of = held_out.errors(start, backend), np.unique(held_out.samples, return_inverse=True)[1]
    weights = 1 / np.bincount(link_of, held_out.snrs / (1 + held_out.snrs))
    best, least, most = None, np.inf, min(settings.max_iterations, MOST_ITERATIONS)
    runs = [(basis, count) for basis in structure.bases(settings.forward_backward) for count in PRIOR_VECTORS]
    for run, (basis, count) in enumerate(runs):
        em = _Em(
            start, Family(structure, basis, zero_mean=True, pooled_samples=0.0, floor=1e-5), count, settings
        )
        mixture, lowest, waited = start, np.inf, 0
        for iteration in range(1, most + 1):
            tick((run + iteration / most) / len(runs))
            mixture = em.step(mixture, fitted, backend)
            changes = np.bincount(link_of, held_out.errors(mixture, backend) - first) * weights
            lowest, waited = (
                (changes.mean(), 0)
                if changes.mean() < lowest - 3e-4 * fitted.y.shape[1]
                else (lowest, waited + 1)
            )
            if changes.mean() < least:
                best, least = (em, mixture, changes, iteration), changes.mean()
            if waited == PATIENCE:
                break
    assert best is not None
    em, mixture, changes, iterations = best
    before, power = float(first.sum()), float(squared_magnitudes(held_out.y).sum()) - held_out.y.size
    is_asked_for = settings.components != "auto" or settings.covariance != "full"
    if not is_asked_for and (
        len(changes) < 4 or -least < CLEAR_GAIN * changes.std() / (len(changes) - 1) ** 0.5
    ):
        return Refinement(start, report, (ratio_db(before, power),) * 2)
    after = float(held_out.errors(mixture, backend).sum())
    report = {"iterations": iterations, "converged": iterations < most}
    report["stopped_by"] = "converged" if iterations < most else "max_iterations"
    return Refinement(
        em.step(em.step(mixture, seen, backend), seen, backend),
        report,
        (ratio_db(before, power), ratio_db(after, power)),
    )


class _Em:
    """Each component is shrunk toward the one that it started from, as if by `count` of its vectors."""

    def __init__(self, start: Mixture, family: Family, count: float, settings: FitSettings) -> None:
        self._family, self._most = (
            family,
            start.components if settings.components == "auto" else settings.components,
        )
        self._counts = count * (0.3 + 0.7 * start.components * start.weights)
        self._scatters = self._in_basis(start.antenna_covariances()) * self._per_component(self._counts)

    def _per_component(self, values: Reals) -> Reals:
        return values[:, None] if self._family.basis.is_diagonal else values[:, None, None]

    def _in_basis(self, covariances: Channels) -> Array:
        turned = self._family.basis.covariances(covariances)
        return np.einsum("kii->ki", turned).real if self._family.basis.is_diagonal else turned

    def step(self, mixture: Mixture, seen: Seen, backend: Backend) -> Mixture:
        posterior = seen.posterior(mixture, backend)
        snrs = np.exp(posterior.log_snr + posterior.unexplained * posterior.log_floor[0])[:, None]
        z, antennas = mixture.basis.forward(seen.y), seen.y.shape[1]

        def scatter(k: int) -> Channels:
            """Σ r E[h hᴴ] / ρ, found in the component's own eigenvectors."""
            rows, powers = np.flatnonzero(posterior.responsibilities[:, k] > 3e-3), mixture.eigenvalues[k]
            vectors = np.eye(antennas) if mixture.eigenvectors is None else mixture.eigenvectors[k]
            shares, gains = (
                posterior.responsibilities[rows, k, None],
                snrs[rows] * powers / (1 + snrs[rows] * powers),
            )
            means = (z[rows] @ vectors.conj()) * gains * np.sqrt(shares / snrs[rows])
            modes = mixture.basis.backward(vectors.T + 0j)
            moments = means.T @ means.conj() + np.diag((shares * powers * (1 - gains)).sum(axis=0))
            return np.asarray(modes.T @ moments @ modes.conj())

        scatters = self._in_basis(np.array(parallel_map(scatter, range(mixture.components)))) + self._scatters
        counts = posterior.responsibilities.sum(axis=0) + self._counts
        kept = np.sort(np.argsort(-counts)[: self._most])
        self._counts, self._scatters = self._counts[kept], self._scatters[kept]
        return shapes_of(
            m_step(
                Moments(counts[kept], np.zeros((len(kept), antennas), complex), scatters[kept]), self._family
            )
        )
