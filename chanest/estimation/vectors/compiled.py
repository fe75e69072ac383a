"""`DenseSums` as one compiled loop, which skips the components that a vector has ruled out."""

import numpy as np
from numba import types
from numba.extending import intrinsic

from chanest.estimation.backends.cpu.kernels import kernel
from chanest.estimation.backends.cpu.planes import from_planes, operator, to_planes
from chanest.estimation.mixture.mixture import adjoint
from chanest.estimation.mixture.observed import ObservedMixture
from chanest.estimation.vectors.sums import Beliefs, Figures, Sums
from chanest.estimation.vectors.tables import LEVELS, SNRS, LevelTables
from chanest.types import Channels, Mask, Reals

LEAST_SHARE = 2e-3
"""Of the likeliest component's responsibility. A component or a level with less is not filtered with."""
_F = np.float32
_SNRS, _LOG_SNRS = SNRS.astype(_F), np.log(SNRS).astype(_F)


class CompiledSums:
    def __init__(self, observed: ObservedMixture, tables: LevelTables) -> None:
        self._tables, self._antennas = tables, observed.mixture.eigenvalues.shape[1]
        gains = tables.precisions.mT * _SNRS[:, None]
        self._analysis = self._synthesis = np.empty((0, 0, 0), _F)
        if observed.eigenvectors is None:
            gains = gains * observed.eigenvalues[:, None]
        else:
            self._analysis = operator(adjoint(observed.eigenvectors), _F)
            self._synthesis = operator(observed.synthesis(), _F)
        self._gains = np.ascontiguousarray(gains, _F)
        self.nbytes = 2 * tables.nbytes + self._analysis.nbytes + self._synthesis.nbytes

    def __call__(self, y: Channels, beliefs: Beliefs, with_errors: bool, is_listed: Mask) -> Sums:
        """`is_listed` (vector, component) marks the components to sum over."""
        tables, count = self._tables, len(y)
        h = np.zeros((2 * count, 2, self._antennas), _F)
        errors = np.zeros((count, 2, tables.errors.shape[2] * with_errors), _F)
        figures, responsibilities = np.zeros((count, len(Figures._fields)), _F), np.zeros(is_listed.shape, _F)
        _sum(
            (to_planes(y), is_listed),
            (*beliefs[:4], _F(beliefs.unexplained_odds)),
            (
                self._analysis,
                self._synthesis,
                tables.precisions,
                tables.log_weights,
                self._gains,
                tables.errors,
            ),
            (h, figures, errors, responsibilities),
        )
        return Sums(from_planes(h, self._antennas).reshape(count, 2, -1), errors, figures, responsibilities)


@intrinsic
def _as_float(_, bits):  # type: ignore[no-untyped-def]
    return types.float32(types.int32), lambda context, builder, signature, arguments: builder.bitcast(
        arguments[0], context.get_value_type(types.float32)
    )


@intrinsic
def _as_bits(_, value):  # type: ignore[no-untyped-def]
    return types.int32(types.float32), lambda context, builder, signature, arguments: builder.bitcast(
        arguments[0], context.get_value_type(types.int32)
    )


@kernel
def _exp(x: np.float32) -> np.float32:
    """exp(x) for x ≤ 0, to 6e-5, in a form that the compiler can vectorise, as it cannot the library's."""
    octaves = max(x, _F(-40)) * _F(1.442695041)
    whole = np.int32(octaves - _F(0.5))
    r = (octaves - _F(whole)) * _F(0.693147181)
    series = _F(1) + r * (_F(1) + r * (_F(1 / 2) + r * (_F(1 / 6) + r * _F(1 / 24))))
    return series * _as_float(np.int32((whole + 127) << 23))  # type: ignore[no-any-return, call-arg]


@kernel
def _log(x: np.float32) -> np.float32:
    """Likewise log(x) for x ≥ 1, to 1e-6."""
    bits = _as_bits(x)  # type: ignore[call-arg]
    whole = np.int32((bits - 0x3F3504F3) >> 23)  # the rest lies between √½ and √2
    rest = _as_float(np.int32(bits - (whole << 23)))  # type: ignore[call-arg]
    r = (rest - _F(1)) / (rest + _F(1))
    return _F(whole) * _F(0.693147181) + r * (_F(2) + r * r * (_F(2 / 3) + r * r * _F(2 / 5)))  # type: ignore[no-any-return]


@kernel
def _add_product(vector: Reals, first: int, matrices: Reals, k: int, out: Reals, start: int) -> None:
    """out[start:] += vector[first:] @ matrices[k], four rows at a time, so that `out` is seldom stored."""
    inputs, outputs = matrices.shape[1:]
    at = np.uintp(start)  # an index that may be negative would keep a loop scalar
    for j in range(0, inputs - 3, 4):
        a, b, c, d = vector[first + j], vector[first + j + 1], vector[first + j + 2], vector[first + j + 3]
        for i in range(outputs):
            near, far = a * matrices[k, j, i] + b * matrices[k, j + 1, i], c * matrices[k, j + 2, i]
            out[at + np.uintp(i)] += near + far + d * matrices[k, j + 3, i]
    for j in range(inputs - inputs % 4, inputs):
        a = vector[first + j]
        for i in range(outputs):
            out[at + np.uintp(i)] += a * matrices[k, j, i]


@kernel
def _turn(vector: Reals, matrices: Reals, k: int, out: Reals) -> None:
    """out = the planes `vector` times the real form matrices[k]. Without matrices, a copy."""
    for i in range(len(out)):
        out[i] = 0 if len(matrices) else vector[i]
    for plane in range(len(vector) // matrices.shape[1] if len(matrices) else 0):
        _add_product(vector, plane * matrices.shape[1], matrices, k, out, plane * matrices.shape[2])


@kernel
def _shares(cells: Reals, count: int, size: int, other_noise: float, odds: float, unexplained_odds: float, figures: Reals) -> None:
    """Turns the distances, the log-weights and the log-priors in the first rows of `cells` into the posterior.

    Those rows become the weights of the filtered and the passed part, and the next two those of their errors.
    """
    plain, foreign, other, floors, logs = cells[0], cells[1], cells[2], cells[3], cells[4]
    inverse, entries, nearest = _F(1) / other_noise, _F(size), np.int32(2**31 - 1)
    lead, odds = max(odds, _F(0)), odds - entries * _log(other_noise)
    for at in range(count):
        distance, in_noise = plain[at], foreign[at] + other[at] - lead
        floors[at] = max(distance / entries, _F(1))
        logs[at] = _log(floors[at])
        plain[at], other[at] = in_noise - distance, in_noise - distance * inverse + odds
        foreign[at] += unexplained_odds - min(distance, entries) - entries * logs[at]
        # Scores lie below 64, and positive floats order as their bits do, whose minimum is vectorised.
        nearest = min(nearest, _as_bits(_F(64) - max(plain[at], other[at], foreign[at])))  # type: ignore[call-arg]
    peak = _F(64) - _as_float(nearest)  # type: ignore[call-arg]
    total = in_other = in_foreign = in_passed = in_white = first = second = _F(0)
    for at in range(count):
        a, b, c = _exp(plain[at] - peak), _exp(other[at] - peak), _exp(foreign[at] - peak)
        passed, white = c - c / floors[at], c * (floors[at] - _F(1))
        total, in_other, in_foreign = total + a + b + c, in_other + b, in_foreign + c
        in_passed, in_white = in_passed + passed, in_white + white
        squared = c * floors[at] * floors[at]
        first, second = first + squared, second + squared * floors[at]
        plain[at], foreign[at] = a + b + c / floors[at], passed
        other[at], floors[at] = a + b * other_noise + c / floors[at], white + passed
    figures[0], figures[-1] = peak + np.log(total), total
    for index, value in enumerate((in_other, in_foreign, in_passed, in_white, first, second)):
        figures[index + 1] = value / total


@kernel
def _sum(data, beliefs, tables, out) -> None:  # type: ignore[no-untyped-def]
    planes, is_listed = data
    log_priors, prior_rows, other_noise, other_odds, unexplained_odds = beliefs
    analysis, synthesis, precisions, log_weights, gains, level_errors = tables
    h, figures, errors, responsibilities = out
    components, size, antennas = len(precisions), planes.shape[2], h.shape[2]
    y, means, width = planes.reshape(len(planes), -1), h.reshape(len(h), -1), np.uintp(size)
    listed, z = np.empty(components, np.intp), np.empty((components, 2 * size), _F)
    cells, masses = np.empty((5, components * LEVELS), _F), np.empty((2, components), _F)
    gain, filtered, part, distances = np.empty(size, _F), np.empty(2 * size, _F), np.empty(2 * antennas, _F), cells[0]
    for n in range(len(y)):
        count, vector, prior = 0, y[n], log_priors[prior_rows[n]]
        for k in range(components):
            listed[count] = k
            count += is_listed[n, k]
        for pair in range(count):
            k, modes = listed[pair], z[pair]
            _turn(vector, analysis, k, modes)
            for i in range(size):
                gain[i] = modes[i] ** 2 + modes[width + np.uintp(i)] ** 2
            for level in range(LEVELS):
                cell = np.uintp(pair * LEVELS + level)
                cells[0, cell], cells[1, cell], cells[2, cell] = 0, log_weights[k, level], prior[level]
            _add_product(gain, 0, precisions, k, distances, pair * LEVELS)
        _shares(cells, count * LEVELS, size, other_noise[n], other_odds[n], unexplained_odds, figures[n])

        total, log_snr = figures[n, -1], _F(0)
        for pair in range(count):
            kept = passed = _F(0)
            for level in range(LEVELS):
                cell = np.uintp(pair * LEVELS + level)
                kept, passed = kept + cells[0, cell], passed + cells[1, cell]
                log_snr += (cells[0, cell] + cells[1, cell]) * _LOG_SNRS[level]
            masses[0, pair], masses[1, pair] = kept, passed
            responsibilities[n, listed[pair]] = (kept + passed) / total
        figures[n, -2], figures[n, -1] = log_snr / total, 0

        # For each part, the mean of the components' estimates and their spread, by West's update.
        for side in range(2 if figures[n, 3] > _F(LEAST_SHARE / 2) else 1):
            least, so_far = _F(LEAST_SHARE) * masses[side, :count].max(), _F(0)
            for pair in range(count):
                k, mass, kept = listed[pair], masses[side, pair], _F(0)
                if mass <= least:
                    continue
                for i in range(size):
                    gain[i] = 0
                for level in range(LEVELS):
                    weight = cells[side, pair * LEVELS + level]
                    if weight > _F(LEAST_SHARE) * mass:
                        kept, of_errors = kept + weight, cells[2 + side, pair * LEVELS + level] / total
                        for i in range(size):
                            gain[i] += weight * gains[k, level, i]
                        for i in range(errors.shape[2]):
                            errors[n, side, i] += of_errors * level_errors[k, level, i]
                for i in range(size):
                    filtered[i] = z[pair, i] * gain[i] / kept
                    filtered[width + np.uintp(i)] = z[pair, width + np.uintp(i)] * gain[i] / kept
                _turn(filtered, synthesis, k, part)
                step, apart = mass / (so_far + mass), _F(0)
                for i in range(2 * antennas):
                    deviation = part[i] - means[2 * n + side, i]
                    means[2 * n + side, i] += step * deviation
                    apart += deviation * deviation
                figures[n, -1] += so_far / total * step * apart * _F(side == 0)
                so_far += mass
