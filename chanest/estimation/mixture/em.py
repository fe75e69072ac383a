"""Expectation-maximisation for a mixture of circular complex Gaussians, on vectors of unit mean power."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from chanest.array_library import library_of, like, moved_to, put
from chanest.estimation.mixture.backend import Backend, Filtered, Moments, Rows
from chanest.estimation.mixture.basis import Basis
from chanest.estimation.mixture.conditional_mean import responsibilities_of
from chanest.estimation.mixture.debias import debias
from chanest.estimation.mixture.mixture import Mixture, decompose, factorise
from chanest.estimation.mixture.observed import ObservedMixture
from chanest.estimation.mixture.structures import Structure
from chanest.threads import row_blocks
from chanest.types import Array, Channels, Reals

ASSIGNMENT_NOISE = 0.02
"""Vectors are assigned as if they held this much noise, so that components differ where a filter can tell."""
HIDDEN_SHARE = 0.25
"""Of that noise. Modes of the pooled covariance with less power hardly tell components apart, and EM leaves
them out while it assigns the vectors."""
TOLERANCE = 1e-4
"""EM has converged when an iteration changes the objective by less than this, in nats for each entry."""
LEAST_COUNT = 0.1
"""Added to each component's vectors, so that one which loses them all falls back on the pooled covariance."""
LEAST_REMAINDER = 0.05
"""Of a covariance along one of its own vectors, once that vector is left out."""
OPERATIONS_PER_TICK = 2**34


@dataclass(frozen=True, eq=False)
class Family:
    """The mixtures among which EM searches."""

    structure: Structure
    basis: Basis
    zero_mean: bool
    noise_variance: float = 0.0
    """Of white noise in the training vectors. The mixture describes them without it."""
    pooled_samples: float = 1.0
    """Each covariance is shrunk toward the pooled one, as if by this many further vectors."""
    floor: float = 1e-6
    """Added to every eigenvalue."""


def e_step(
    z: Channels, mixture: Mixture, family: Family, backend: Backend, leverages: Reals | None = None
) -> tuple[Reals, float]:
    """Responsibilities (component, vector) for `z` (vector, dimension), and the summed log-likelihood.

    A vector is scored by its expected log-likelihood under added noise of variance ε:
    log wₖ + log N(z; μₖ, Cₖ + εI) − ε tr((Cₖ + εI)⁻¹).

    `leverages` (component, vector) is each vector's weight in each covariance. If it is given, each vector is
    scored under the covariances with its own part removed.
    """
    variance, smoothing = _assignment_noise(family)
    log_weights = np.log(mixture.weights) - smoothing * _precision_traces(mixture, variance)
    log_weights = moved_to(backend.xp, log_weights[:, None])
    xp = library_of(z)
    responsibilities, log_likelihoods = xp.empty((mixture.components, len(z)), xp.float32), xp.empty(len(z))

    def assign(rows: Rows, filtered: Filtered) -> None:
        if leverages is not None:
            filtered = _left_out(filtered, like(leverages[:, rows], filtered.distances), mixture.basis)
        shares, log_densities = responsibilities_of(filtered, log_weights)
        put(responsibilities.T, rows, shares.T)
        put(log_likelihoods, rows, log_densities)

    filters = backend.filter_bank(ObservedMixture.whole(mixture))
    filters.for_each_block(lambda rows: moved_to(backend.xp, z[rows]), xp.full(len(z), variance), assign)
    return responsibilities, float(log_likelihoods.sum())


def m_step(moments: Moments, family: Family, debiased: bool = False) -> Mixture:
    """The weights, means and covariances that make the vectors z likeliest, given their responsibilities r.

        w ∝ Σ r,    μ = Σ r z / Σ r,    C = (Σ r (z − μ)(z − μ)ᴴ + n₀ · pooled) / (Σ r + n₀)

    So each covariance is shrunk toward the pooled one, as if it also held n₀ of that one's vectors. If
    `debiased`, the eigenvalues of full covariances are corrected for the finite sample.
    """
    return _structured(*_shrunk(moments, family), moments, family, debiased)


def _shrunk(moments: Moments, family: Family) -> tuple[Reals, Channels | None, Array]:
    """The weights, the means, and the covariances shrunk toward the pooled one."""
    means, scatters = _means_and_scatters(moments, family)
    prior_count, weights = family.pooled_samples + LEAST_COUNT, moments.counts + LEAST_COUNT
    covariances = scatters + prior_count / moments.counts.sum() * scatters.sum(axis=0)
    np.divide(covariances.T, moments.counts + prior_count, out=covariances.T)
    return weights / weights.sum(), means, covariances


def _structured(
    weights: Reals,
    means: Channels | None,
    covariances: Array,
    moments: Moments,
    family: Family,
    debiased: bool,
) -> Mixture:
    """With the covariances in the family's structure, without the data's noise, and above their floors."""
    total, prior_count = moments.counts.sum(), family.pooled_samples + LEAST_COUNT
    counts = moments.counts + prior_count

    # As many equally weighted vectors would give a covariance as steady as each shrunk one.
    effective = counts**2 / (moments.counts * (1 + 2 * prior_count / total) + prior_count**2 / total)
    effective *= 2 if family.basis.is_real else 1
    # Power below the sampling error of the noise cannot be seen, but must not be taken as zero.
    floors = family.floor + family.noise_variance / np.sqrt(effective)
    if debiased and family.structure.is_unconstrained:
        fitted = family.structure.fit(covariances, 0.0, np.zeros(len(counts)))
        powers = np.array([debias(*pair) for pair in zip(fitted.eigenvalues, effective, strict=True)])
        fitted = fitted._replace(eigenvalues=np.maximum(powers - family.noise_variance, 0) + floors[:, None])
    else:
        fitted = family.structure.fit(covariances, family.noise_variance, floors)
    return Mixture(family.basis, weights, means, *fitted)


def m_step_for_scoring(moments: Moments, family: Family) -> Mixture:
    """`m_step` where only an E step follows. For full covariances it takes a fifth of the time.

    With C + εI = L D Lᴴ, the columns of L⁻ᴴ and the pivots D − ε give the E step the same distances and
    determinants as eigenvectors and eigenvalues would. Taking noise out of C needs the real ones.
    """
    if family.structure.is_unconstrained and family.noise_variance == 0:
        weights, means, covariances = _shrunk(moments, family)
        with suppress(np.linalg.LinAlgError):  # an outlier's rounding errors can outweigh ε
            pivots, columns = factorise(covariances, family.floor + ASSIGNMENT_NOISE)
            return Mixture(family.basis, weights, means, pivots - ASSIGNMENT_NOISE, columns)
    return m_step(moments, family)


@dataclass(frozen=True, eq=False)
class EmState:
    """Where EM stands after an E step.

    A full covariance bends toward its own vectors, and plain EM would never move them to a better component.
    So EM first scores each vector as if it were left out, for as long as that gains. That score may fall.
    Plain EM follows, whose objective (the log-likelihood plus the shrinkage prior) must not.
    """

    responsibilities: Reals
    """(component, vector), on the host or the back end's device."""
    leaves_one_out: bool = True
    iterations: int = 0
    objectives: tuple[float, ...] = ()
    """In nats for each entry, after each iteration of the present phase."""
    outcome: Literal["running", "converged", "objective fell"] = "running"
    """An inexact M step, as for Toeplitz covariances, can lower the objective. It is then undone."""

    def after(self, responsibilities: Reals, objective: float) -> "EmState":
        """The state after one more iteration with these results."""
        gain = objective - self.objectives[-1] if self.objectives else np.inf
        counted = replace(self, iterations=self.iterations + 1)
        if self.leaves_one_out and gain < TOLERANCE:
            return replace(counted, responsibilities=responsibilities, leaves_one_out=False, objectives=())
        if gain < 0:
            return replace(counted, outcome="objective fell" if gain < -TOLERANCE else "converged")
        is_converged = gain < TOLERANCE or len(responsibilities) == 1
        return replace(
            counted,
            responsibilities=responsibilities,
            objectives=(*self.objectives, objective),
            outcome="converged" if is_converged else "running",
        )


def iterate(
    z: Channels,
    state: EmState,
    family: Family,
    backend: Backend,
    max_iterations: int,
    tick: Callable[[], None] = lambda: None,
) -> Iterator[EmState]:
    """The state after each further iteration on `z` (vector, dimension), complex64 in the family's basis.

    `tick` is called between the parts of a long iteration.
    """
    if not family.structure.is_unconstrained:
        state = replace(state, leaves_one_out=False)
    xp, components = backend.xp, len(state.responsibilities)
    z, state = moved_to(xp, z), replace(state, responsibilities=moved_to(xp, state.responsibilities))
    entries = len(z) * z.shape[1]
    if family.structure.is_unconstrained and components > 1 and state.iterations < max_iterations:
        z = _in_telling_modes(z, family, backend)
    parts = row_blocks(len(z), max(OPERATIONS_PER_TICK // (components * z.shape[1] ** 2), 4096))
    while state.outcome == "running" and state.iterations < max_iterations:
        moments = backend.moments(z, state.responsibilities, family.basis, is_final=False)
        mixture = (m_step_for_scoring if backend.scores_factors else m_step)(moments, family)
        counts = moved_to(xp, moments.counts[:, None] + family.pooled_samples + LEAST_COUNT, xp.float32)
        objective = 0.0 if state.leaves_one_out else _log_prior(mixture, moments, family)
        responsibilities = xp.empty_like(state.responsibilities)
        for rows in parts:
            tick()
            leverages = state.responsibilities[:, rows] / counts if state.leaves_one_out else None
            responsibilities[:, rows], log_likelihood = e_step(z[rows], mixture, family, backend, leverages)
            objective += log_likelihood
        state = state.after(responsibilities, objective / entries)
        yield state


def _in_telling_modes(z: Channels, family: Family, backend: Backend) -> Channels:
    """`z` in the eigenmodes of its pooled covariance, without those that the assignment noise hides."""
    pooled = backend.moments(
        z, moved_to(backend.xp, np.ones((1, len(z)), np.float32)), family.basis, is_final=False
    )
    (powers,), (modes,) = decompose(pooled.scatters / len(z))
    hidden = np.count_nonzero(powers[:-1] < family.noise_variance + HIDDEN_SHARE * ASSIGNMENT_NOISE)
    return z @ like(modes[:, hidden:].conj() + 0j, z) if hidden else z


def _assignment_noise(family: Family) -> tuple[float, float]:
    """The variance added to each covariance in the E step, and how much of that and the floor z lacks."""
    variance = max(ASSIGNMENT_NOISE, family.noise_variance)
    return variance, variance - family.noise_variance + family.floor


def _precision_traces(mixture: Mixture, variance: float) -> Reals:
    """tr((Cₖ + εI)⁻¹)."""
    columns = mixture.eigenvectors
    norms = 1.0 if columns is None else np.einsum("kim,kim->km", columns.conj(), columns).real
    return np.asarray((norms / (mixture.eigenvalues + variance)).sum(axis=1))


def _left_out(filtered: Filtered, leverages: Reals, basis: Basis) -> Filtered:
    """Each vector's score under covariances without it, by Sherman and Morrison's formula."""
    rank = 2 if basis.is_real else 1  # of one vector's part in a covariance
    xp = library_of(leverages)
    remainder = xp.clip(1 - leverages * filtered.distances / rank, LEAST_REMAINDER, 1)
    return filtered._replace(distances=filtered.distances / remainder + rank * xp.log(remainder))


def _means_and_scatters(moments: Moments, family: Family) -> tuple[Channels | None, Array]:
    """μ, and Σ r (z − μ)(z − μ)ᴴ in the form of `moments.scatters`."""
    if family.zero_mean:
        return None, moments.scatters
    overall = moments.sums.sum(axis=0) / moments.counts.sum()
    means = (moments.sums + LEAST_COUNT * overall) / (moments.counts + LEAST_COUNT)[:, None]
    pulls = 2 * moments.sums - moments.counts[:, None] * means
    if family.basis.is_diagonal:
        return means, moments.scatters - (pulls * means.conj()).real
    products = pulls[:, :, None] * means.conj()[:, None, :]
    products = (products + products.conj().mT) / 2
    return means, moments.scatters - (products.real if family.basis.is_real else products)


def _log_prior(mixture: Mixture, moments: Moments, family: Family) -> float:
    """What the shrinkage adds to the objective: the log-likelihood of its n₀ vectors in each component."""
    pooled = _means_and_scatters(moments, family)[1].sum(axis=0) / moments.counts.sum()
    if (vectors := mixture.eigenvectors) is not None:
        pooled = np.einsum("kim,kim->km", vectors.conj(), pooled @ vectors).real
    variance, smoothing = _assignment_noise(family)
    totals = mixture.eigenvalues + variance
    misfit = (np.log(totals) + pooled / totals).sum() + smoothing * _precision_traces(mixture, variance).sum()
    return float(LEAST_COUNT * np.log(mixture.weights).sum() - (family.pooled_samples + LEAST_COUNT) * misfit)
