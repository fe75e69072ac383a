"""A covariance along one axis as a power spectrum p: C = Σ_d p_d w_d w_dᴴ, for waves w_d on a fine grid.

Over subcarriers p is the delay profile, and over symbols it is the Doppler spectrum.
"""

from chanest.array_library import is_complex, library_of, real_parts, single
from chanest.estimation.receiver.whitening import whitening
from chanest.types import Array, Reals


def covariances(spectra: Reals, waves: Array) -> Array:
    """(..., value, value) of `spectra` (..., grid point), with `waves` (value, grid point)."""
    weighted = waves * spectra[..., None, :]
    flat = weighted.reshape(-1, waves.shape[1]) @ waves.conj().T
    return flat.reshape(*weighted.shape[:-1], len(waves))


def refined(
    spectra: Reals,
    waves: Array,
    noise: Array,
    observed: Array,
    looks: Reals,
    steps: int,
    sparsity: float = 0.0,
) -> Reals:
    """Move each spectrum toward the one that makes its observations likeliest, by sparse Bayesian learning.

    With P = (C + noise)⁻¹, each step multiplies p by a power of wᴴPSPw / wᴴPw. The likelihood's gradient is
    zero where that ratio is 1 (MacKay's update). Few looks shorten the steps.

    Args:
        spectra: Where to start, (..., grid point).
        waves: (value, grid point).
        noise: Its covariance, (..., value, value).
        observed: F with the observed covariance S = F Fᴴ, (..., value, look).
        looks: How many independent looks that is worth, (..., 1).
        steps: Stopping early keeps some of the starting spectrum.
        sparsity: A point must exceed what is expected by about so many standard errors to keep its power.
    """
    xp, narrow_waves = library_of(spectra), single(waves)
    shortening = (looks + 1) + sparsity * looks**0.5
    for _ in range(steps):
        rows = whitening(covariances(spectra, waves) + noise)
        # Whitened, the values span few enough decades for single precision.
        whitened = (single(rows).reshape(-1, len(waves)) @ narrow_waves).reshape(*rows.shape[:-1], -1)
        seen = single(rows @ observed).conj().mT @ whitened
        ratio = column_energies(seen) / (column_energies(whitened) + 1e-30)
        step = xp.minimum(xp.maximum((looks * ratio + 1) / shortening, 1e-2), 10)
        spectra = spectra * step * xp.sqrt(step)
    return spectra


def column_energies(matrices: Array) -> Reals:
    """Σ |entry|² down each column of `matrices` (..., row, column)."""
    parts = real_parts(matrices)
    sums: Reals = library_of(parts).einsum("...vd,...vd->...d", parts, parts)
    return sums[..., ::2] + sums[..., 1::2] if is_complex(matrices) else sums


def factor_of(scatters: Array) -> Array:
    """A square F with F Fᴴ = `scatters`, which may be singular."""
    xp = library_of(scatters)
    loading = 1e-10 * xp.einsum("...ii->...", scatters).real[..., None, None] + 1e-30
    return xp.linalg.cholesky(scatters + loading * xp.eye(scatters.shape[-1]))  # type: ignore[no-any-return]
