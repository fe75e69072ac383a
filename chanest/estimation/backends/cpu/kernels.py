"""The few loops that BLAS cannot express. They release the GIL, and are compiled on first use."""

import numpy as np

from chanest.compiled import compiled
from chanest.types import Indices, Reals

kernel = compiled(fastmath=True, error_model="numpy")

PRODUCT_TERMS = 16  # variances multiplied before a logarithm is taken; their ratios stay above 1e-19
PRUNING_STEPS = 6


@kernel
def weigh_modes(modes: Reals, eigenvalues: Reals, variances: Reals, distances: Reals) -> None:
    """Divide `modes` (sample, 2, component, mode) by λ + σ², and write Σ|z|²/(λ + σ²) to `distances`.

    `variances` has one σ² for each sample, and `distances` is (component, sample).
    """
    for n in range(len(modes)):
        variance = variances[n]
        for k in range(len(eigenvalues)):
            real, imaginary, spectrum = modes[n, 0, k], modes[n, 1, k], eigenvalues[k]
            distance = np.float32(0)
            for i in range(len(spectrum)):
                precision = np.float32(1) / (spectrum[i] + variance)
                distance += (real[i] * real[i] + imaginary[i] * imaginary[i]) * precision
                real[i] *= precision
                imaginary[i] *= precision
            distances[k, n] = distance


@kernel
def sum_over_modes(spectra: Reals, variances: Reals, out: Reals) -> None:
    """Add Σᵢ log(λᵢ + σ²) to `out` (sample, component). `spectra` is (mode, component)."""
    modes, components = spectra.shape
    product = np.empty(components)
    for n in range(len(variances)):
        variance, logarithms = variances[n], out[n]
        scale = 1 / (1 + variance)
        for start in range(0, modes, PRODUCT_TERMS):
            for k in range(components):
                product[k] = 1
            for i in range(start, min(start + PRODUCT_TERMS, modes)):
                spectrum = spectra[i]
                for k in range(components):
                    product[k] *= (spectrum[k] + variance) * scale
            for k in range(components):
                logarithms[k] += np.log(product[k])
        shift = modes * np.log(scale)
        for k in range(components):
            logarithms[k] -= shift


@kernel
def pruning_budgets(
    responsibilities: Reals, distances: Reals, energies: Reals, variances: Reals, tolerance: float
) -> Reals:
    """tolerance · (1 − σ² E[distance] / ‖y‖²) for each sample. `variances` is one σ², or one for each."""
    budgets = np.zeros(len(energies), responsibilities.dtype)
    for k in range(len(responsibilities)):
        for n in range(len(budgets)):
            budgets[n] += responsibilities[k, n] * distances[k, n]
    for n in range(len(budgets)):
        removed = variances[min(n, len(variances) - 1)] * budgets[n]
        budgets[n] = tolerance * max(1 - removed / (energies[n] + 1e-30), 0)
    return budgets


@kernel
def prune(responsibilities: Reals, budgets: Reals, kept: Reals) -> None:
    """Write to `kept` the responsibilities (component, sample) without their smallest, rescaled to sum to 1.

    What a sample loses sums to at most its budget.
    """
    components, samples = responsibilities.shape
    threshold, dropped = budgets.copy(), budgets.copy()
    for step in range(PRUNING_STEPS + 1):
        for n in range(samples):
            dropped[n] = 0
        for k in range(components):
            for n in range(samples):
                share = responsibilities[k, n]
                dropped[n] += share if share < threshold[n] else np.float32(0)
        for n in range(samples):
            if dropped[n] > budgets[n]:
                threshold[n] = threshold[n] / 2 if step < PRUNING_STEPS - 1 else budgets[n] / components
    for k in range(components):
        for n in range(samples):
            share = responsibilities[k, n]
            kept[k, n] = share / (np.float32(1) - dropped[n]) if share >= threshold[n] else np.float32(0)


@kernel
def add_component(
    estimates: Reals, members: Indices, weights: Reals, totals: Reals, means: Reals, spread: Reals, pairs: int
) -> None:
    """Take one component's estimates into the running weighted `means` and `spread`, by West's update.

    Args:
        estimates: ĥₖ of its `members`, (member, 2, dimension). They are overwritten.
        members: Its samples.
        weights: Its weight for every sample.
        totals: Each sample's weight so far.
        means: (sample, 2, dimension).
        spread: (sample, antenna), or empty if it is not wanted.
        pairs: The first so many dimensions are sums of two antennas, and the last their differences.
    """
    width, size = means.shape[2], spread.shape[1]
    rest = np.uintp(size - pairs)  # an index that may be negative would keep a loop scalar
    deviations, centres = estimates.reshape(len(estimates), 2 * width), means.reshape(len(means), 2 * width)
    for j in range(len(members)):
        n = members[j]
        before = totals[n]
        totals[n] += weights[n]
        step = weights[n] / totals[n]
        for i in range(2 * width):
            deviation = deviations[j, i] - centres[n, i]
            deviations[j, i] = deviation
            centres[n, i] += step * deviation
        if size == 0 or before == 0:
            continue
        share, half = before * step, before * step * np.float32(0.5)
        for i in range(pairs):
            other = rest + np.uintp(i)
            real, imaginary = estimates[j, 0, i], estimates[j, 1, i]
            other_real, other_imaginary = estimates[j, 0, other], estimates[j, 1, other]
            spread[n, i] += half * ((real - other_imaginary) ** 2 + (imaginary + other_real) ** 2)
            spread[n, other] += half * ((real + other_imaginary) ** 2 + (imaginary - other_real) ** 2)
        for i in range(size - 2 * pairs):
            own = np.uintp(pairs) + np.uintp(i)
            spread[n, own] += share * (estimates[j, 0, own] ** 2 + estimates[j, 1, own] ** 2)


@kernel
def mix_filters(
    sources: Reals, weights: Reals, filters: Reals, offsets: Reals, means: Reals, spread: Reals, pairs: int
) -> None:
    """`add_component` for each estimate filterₖ(source) + offsetₖ, with one GEMM for each component.

    `sources` is (sample, 2, component, input), and `weights` (component, sample), mostly zero.
    `filters` come from `planes.operator`, and `offsets` is (component, 2, output).
    """
    samples, _, _, inputs = sources.shape
    rows_per_sample = 2 * inputs // filters.shape[1]
    gathered = np.empty((samples * rows_per_sample, filters.shape[1]), sources.dtype)
    filtered = np.empty((samples * rows_per_sample, filters.shape[2]), sources.dtype)
    gathered_planes, estimates = gathered.reshape(samples, 2, inputs), filtered.reshape(means.shape)
    members, totals = np.empty(samples, np.int64), np.zeros(samples, sources.dtype)
    for k in range(len(filters)):
        count = 0
        for n in range(samples):
            members[count] = n
            count += weights[k, n] > 0
        if count == 0:
            continue
        for j in range(count):
            n = members[j]
            for plane in range(2):
                for i in range(inputs):
                    gathered_planes[j, plane, i] = sources[n, plane, k, i]
        np.dot(gathered[: count * rows_per_sample], filters[k], filtered[: count * rows_per_sample])
        for j in range(count):
            for plane in range(2):
                for i in range(offsets.shape[2]):
                    estimates[j, plane, i] += offsets[k, plane, i]
        add_component(estimates, members[:count], weights[k], totals, means, spread, pairs)


@kernel
def weigh_members(planes: Reals, members: Indices, shares: Reals, out: Reals, sums: Reals) -> None:
    """Write √r · z to `out` for the rows `members` of `planes`, of `shares` r. Add r · z to `sums`."""
    for j in range(len(members)):
        n = members[j]
        root = np.sqrt(out.dtype.type(shares[n]))
        for i in range(len(sums)):
            weighted = root * planes[n, i]
            out[j, i] = weighted
            sums[i] += root * weighted
