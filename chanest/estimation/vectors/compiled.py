"""`DenseSums` as one compiled loop, which skips the components that a vector has ruled out."""

from typing import Any

import numpy as np

from chanest.estimation.backends.cpu.kernels import kernel
from chanest.estimation.backends.cpu.tiles import aligned_zeros
from chanest.estimation.mixture.mixture import adjoint
from chanest.estimation.mixture.observed import ObservedMixture
from chanest.estimation.vectors.intrinsics import DEPTH, WIDTH, as_bits, as_float, exp, log, product
from chanest.estimation.vectors.sums import Beliefs, Figures, Sums
from chanest.estimation.vectors.tables import LEVELS, SNRS, LevelTables
from chanest.types import Array, Channels, Mask, Reals

LEAST_SHARE = 1e-4
"""Of the likeliest component's responsibility. A component with less is not filtered with."""
_F = np.float32
_LOG_SNRS = np.log(SNRS).astype(_F)


def _padded(matrices: Reals) -> Reals:
    """(component, row, column), filled up with zeros for `product`."""
    components, rows, columns = matrices.shape
    padded = aligned_zeros((components, rows + -rows % DEPTH, columns + -columns % WIDTH))
    padded[:, :rows, :columns] = matrices
    return padded


def _real_form(matrices: Array | None) -> Reals:
    """Of (component, output, input). A real matrix acts on the real and the imaginary part in turn.

    A complex one takes both parts end to end, each padded, and gives them so.
    """
    if matrices is None or not np.iscomplexobj(matrices):
        return np.empty((0, 0, 0), _F) if matrices is None else _padded(matrices.mT)
    real, imaginary = _padded(matrices.mT.real), _padded(matrices.mT.imag)
    return _padded(np.block([[real, imaginary], [-imaginary, real]]))


class CompiledSums:
    def __init__(self, observed: ObservedMixture, tables: LevelTables) -> None:
        self._antennas, self._error_width = observed.mixture.eigenvalues.shape[1], tables.errors.shape[2]
        gains, vectors = tables.precisions.mT * SNRS[:, None], observed.eigenvectors
        self._tables = (
            _real_form(None if vectors is None else adjoint(vectors)),
            _real_form(None if vectors is None else observed.synthesis()),
            _padded(tables.precisions),
            tables.log_weights,
            _padded(gains * observed.eigenvalues[:, None] if vectors is None else gains),
            _padded(tables.errors),
        )
        self.nbytes = sum(each.nbytes for each in self._tables)

    def __call__(self, y: Channels, beliefs: Beliefs, with_errors: bool, is_listed: Mask) -> Sums:
        """`is_listed` (vector, component) marks the components to sum over."""
        sums = Sums(
            np.zeros((len(y), 2, self._antennas), np.complex64),
            np.zeros((len(y), 2, self._error_width * with_errors), _F),
            np.zeros((len(y), len(Figures._fields)), _F),
            np.zeros(is_listed.shape, _F),
        )
        priors = (*map(np.ascontiguousarray, beliefs[:4]), _F(beliefs.unexplained_odds))
        _sum(np.ascontiguousarray(y), is_listed, priors, self._tables, (sums.h.view(_F), *sums[1:]))
        return sums


@kernel
def _shares(cells: Reals, count: int, size: int, priors: Any, figures: Reals) -> None:
    """Turns distances, log-weights and log-priors in the first rows of `cells` into the posterior.

    Those rows become the weights of the filtered and the passed part, and the next two those of their errors.
    The last of the `figures` is left holding the sum of the weights.
    """
    plain, foreign, other, floors, logs = cells[0], cells[1], cells[2], cells[3], cells[4]
    other_noise, odds, unexplained_odds = priors
    inverse, entries, share, nearest = _F(1) / other_noise, _F(size), _F(1 / size), np.int32(2**31 - 1)
    lead, odds = max(odds, _F(0)), odds - entries * log(other_noise)
    for at in range(count):
        distance, in_noise = plain[at], foreign[at] + other[at] - lead
        floors[at] = max(distance * share, _F(1))
        logs[at] = log(floors[at])
        plain[at], other[at] = in_noise - distance, in_noise - distance * inverse + odds
        foreign[at] += unexplained_odds - min(distance, entries) - entries * logs[at]
    for at in range(count):  # scores lie below 64, and positive floats order as their bits do
        nearest = np.int32(min(nearest, as_bits(_F(64) - max(plain[at], other[at], foreign[at]))))
    peak = _F(64) - as_float(nearest)
    for row in range(3):
        scores = cells[row]
        for at in range(count):
            scores[at] = exp(scores[at] - peak)
    total = in_other = in_foreign = in_passed = in_white = squared = cubed = _F(0)
    for at in range(count):
        a, b, c, floor = plain[at], other[at], foreign[at], floors[at]
        kept, white = c / floor, c * (floor - _F(1))
        total, in_other, in_foreign = total + a + b + c, in_other + b, in_foreign + c
        in_passed, in_white = in_passed + (c - kept), in_white + white
        squared, cubed = squared + c * floor * floor, cubed + c * floor * floor * floor
        plain[at], foreign[at] = a + b + kept, c - kept
        other[at], floors[at] = a + b * other_noise + kept, white + (c - kept)
    figures[0], figures[-1] = peak + np.log(total), total
    for index, value in enumerate((in_other, in_foreign, in_passed, in_white, squared, cubed)):
        figures[index + 1] = value / total


@kernel
def _sum(y: Channels, is_listed: Mask, beliefs: Any, tables: Any, out: Any) -> None:
    """Vectors are held as their real and then their imaginary parts, each padded."""
    log_priors, prior_rows, other_noise, other_odds, unexplained_odds = beliefs
    analysis, synthesis, precisions, log_weights, gains, level_errors = tables
    h, errors, figures, responsibilities = out
    (count, size), components, antennas = y.shape, len(precisions), h.shape[2] // 2
    deep, wide, outputs = precisions.shape[1], gains.shape[2], antennas + -antennas % WIDTH
    is_real, is_diagonal = analysis.shape[1] == deep, len(analysis) == 0
    listed, z = np.empty(components, np.intp), np.zeros(components * 2 * wide, _F)
    cells, masses = np.empty((5, components * LEVELS), _F), np.empty((2, components), _F)
    vector, gain, own_errors = np.zeros(2 * deep, _F), np.zeros(wide, _F), np.zeros(level_errors.shape[2], _F)
    part, mean, flat = np.zeros(2 * outputs, _F), np.zeros(2 * outputs, _F), cells.reshape(-1)
    imaginary, next_part = (
        np.uintp(deep),
        np.uintp(outputs),
    )  # an index that may be negative keeps a loop scalar
    for n in range(count):
        pairs, prior = 0, prior_rows[n]
        for k in range(components):
            listed[pairs] = k
            pairs += is_listed[n, k]
        for i in range(size):
            vector[i], vector[imaginary + np.uintp(i)] = y[n, i].real, y[n, i].imag
        for pair in range(pairs):
            k, first, second = listed[pair], np.uintp(2 * pair * wide), np.uintp((2 * pair + 1) * wide)
            if is_diagonal:
                for i in range(size):
                    z[first + np.uintp(i)], z[second + np.uintp(i)] = (
                        vector[i],
                        vector[imaginary + np.uintp(i)],
                    )
            else:
                for plane in range(1 + is_real):
                    product(vector, plane * deep, analysis, k, z, (2 * pair + plane) * wide)
            for i in range(wide):
                gain[i] = z[first + np.uintp(i)] ** 2 + z[second + np.uintp(i)] ** 2
            product(gain, 0, precisions, k, flat, pair * LEVELS)
            for level in range(LEVELS):
                cell = np.uintp(pair * LEVELS + level)
                cells[1, cell], cells[2, cell] = log_weights[k, level], log_priors[prior, level]
        _shares(cells, pairs * LEVELS, size, (other_noise[n], other_odds[n], unexplained_odds), figures[n])

        total, log_snr, spread = figures[n, -1], _F(0), _F(0)
        for pair in range(pairs):
            kept = passed = _F(0)
            for level in range(LEVELS):
                cell = np.uintp(pair * LEVELS + level)
                kept, passed = kept + cells[0, cell], passed + cells[1, cell]
                log_snr += (cells[0, cell] + cells[1, cell]) * _LOG_SNRS[level]
            masses[0, pair], masses[1, pair] = kept, passed
            responsibilities[n, listed[pair]] = (kept + passed) / total

        # For the filtered and the passed part, the mean of the components' estimates, by West's update.
        for side in range(2 if figures[n, 3] > _F(LEAST_SHARE / 2) else 1):
            least = so_far = _F(0)
            for pair in range(pairs):
                least = max(least, _F(LEAST_SHARE) * masses[side, pair])
            for pair in range(pairs):
                k, mass = listed[pair], masses[side, pair]
                if mass <= least:
                    continue
                first, second = np.uintp(2 * pair * wide), np.uintp((2 * pair + 1) * wide)
                product(flat, side * cells.shape[1] + pair * LEVELS, gains, k, gain, 0)
                target, shift, scale = (
                    (part, next_part, _F(1) / mass) if is_diagonal else (vector, imaginary, _F(1) / mass)
                )
                for i in range(size):
                    target[i] = z[first + np.uintp(i)] * gain[i] * scale
                    target[shift + np.uintp(i)] = z[second + np.uintp(i)] * gain[i] * scale
                for plane in range(0 if is_diagonal else 1 + is_real):
                    product(vector, plane * deep, synthesis, k, part, plane * outputs)
                step, apart = mass / (so_far + mass), _F(0)
                for i in range(2 * outputs):
                    deviation = part[i] - mean[i]
                    mean[i] += step * deviation
                    apart += deviation * deviation
                spread, so_far = spread + so_far * step * apart * _F(side == 0), so_far + mass
                if errors.shape[2]:
                    product(flat, (2 + side) * cells.shape[1] + pair * LEVELS, level_errors, k, own_errors, 0)
                    for i in range(errors.shape[2]):
                        errors[n, side, i] += own_errors[i] / total
            for i in range(antennas):
                h[n, side, 2 * i], h[n, side, 2 * i + 1] = mean[i], mean[next_part + np.uintp(i)]
            for i in range(2 * outputs):
                mean[i] = 0
        figures[n, -2], figures[n, -1] = log_snr / total, spread / total
