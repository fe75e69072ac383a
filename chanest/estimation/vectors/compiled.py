"""`DenseSums` as one compiled loop, which skips the components that a vector has ruled out."""

import numpy as np
from numba import types
from numba.extending import intrinsic

from chanest.estimation.backends.cpu.kernels import kernel
from chanest.estimation.backends.cpu.planes import from_planes, operator, to_planes
from chanest.estimation.mixture.mixture import adjoint
from chanest.estimation.mixture.observed import ObservedMixture
from chanest.estimation.vectors.sums import Beliefs, Sums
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
        h = np.zeros((count, 2, self._antennas), _F)
        errors = np.zeros((count, tables.errors.shape[2] * with_errors), _F)
        figures, responsibilities = np.zeros((7, count), _F), np.zeros(is_listed.shape, _F)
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
        return Sums(from_planes(h, self._antennas), figures, errors, responsibilities)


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
def _multiply(vector: Reals, matrices: Reals, k: int, out: Reals, row: int) -> None:
    """out[row] = the planes `vector` @ the real form matrices[k]. A real matrix acts on each plane alone."""
    inputs, outputs = matrices.shape[1:]
    for i in range(out.shape[1]):
        out[row, i] = 0
    for plane in range(len(vector) // inputs):
        source, target = plane * inputs, np.uintp(plane * outputs)
        for j in range(0, inputs - 3, 4):
            a, b, c, d = (
                vector[source + j],
                vector[source + j + 1],
                vector[source + j + 2],
                vector[source + j + 3],
            )
            for i in range(outputs):
                out[row, target + np.uintp(i)] += (
                    a * matrices[k, j, i]
                    + b * matrices[k, j + 1, i]
                    + c * matrices[k, j + 2, i]
                    + d * matrices[k, j + 3, i]
                )
        for j in range(inputs - inputs % 4, inputs):
            a = vector[source + j]
            for i in range(outputs):
                out[row, target + np.uintp(i)] += a * matrices[k, j, i]


@kernel
def _sum(data, beliefs, tables, out) -> None:  # type: ignore[no-untyped-def]
    planes, is_listed = data
    log_priors, prior_rows, other_noise, other_odds, unexplained_odds = beliefs
    analysis, synthesis, precisions, log_weights, gains, level_errors = tables
    h, figures, errors, responsibilities = out
    components, size, antennas = len(precisions), planes.shape[2], h.shape[2]
    y, means, width = planes.reshape(len(planes), -1), h.reshape(len(h), -1), np.uintp(size)
    listed, z = np.empty(components, np.intp), np.empty((components, 2 * size), _F)
    cells = components * LEVELS
    plain, other, foreign, floors = (
        np.empty(cells, _F),
        np.empty(cells, _F),
        np.empty(cells, _F),
        np.empty(cells, _F),
    )
    priors, mass = np.empty(cells, _F), np.empty(components, _F)
    gain, filtered, part = np.empty(size, _F), np.empty(2 * size, _F), np.empty((1, 2 * antennas), _F)
    for n in range(len(y)):
        count, vector, prior = 0, y[n], log_priors[prior_rows[n]]
        for k in range(components):
            listed[count] = k
            count += is_listed[n, k]
        for pair in range(count):
            k, start = listed[pair], np.uintp(pair * LEVELS)
            if len(analysis):
                _multiply(vector, analysis, k, z, pair)
            else:
                for i in range(2 * size):
                    z[pair, i] = vector[i]
            for i in range(size):
                gain[i] = z[pair, i] ** 2 + z[pair, width + np.uintp(i)] ** 2
            for level in range(LEVELS):
                cell = start + np.uintp(level)
                plain[cell], foreign[cell], priors[cell] = 0, log_weights[k, level], prior[level]
            for i in range(0, size - 3, 4):
                a, b, c, d = gain[i], gain[i + 1], gain[i + 2], gain[i + 3]
                for level in range(precisions.shape[2]):
                    plain[start + np.uintp(level)] += (
                        a * precisions[k, i, level]
                        + b * precisions[k, i + 1, level]
                        + c * precisions[k, i + 2, level]
                        + d * precisions[k, i + 3, level]
                    )
            for i in range(size - size % 4, size):
                a = gain[i]
                for level in range(precisions.shape[2]):
                    plain[start + np.uintp(level)] += a * precisions[k, i, level]

        # From each distance, the scores of the three floors, and then their shares.
        inverse, entries = _F(1) / other_noise[n], _F(size)
        odds, nearest = other_odds[n] - entries * _log(other_noise[n]), np.int32(2**31 - 1)
        for at in range(count * LEVELS):
            distance, in_noise = plain[at], foreign[at] + priors[at]
            floors[at] = _log(max(distance / entries, _F(1)))
            plain[at], other[at] = in_noise - distance, in_noise - distance * inverse + odds
            foreign[at] += unexplained_odds - min(distance, entries) - entries * floors[at]
            # Scores lie below 64, and positive floats order as their bits do, whose minimum is vectorised.
            nearest = min(nearest, _as_bits(_F(64) - max(plain[at], other[at], foreign[at])))  # type: ignore[call-arg]
        peak = _F(64) - _as_float(nearest)  # type: ignore[call-arg]
        total = in_other = in_foreign = first = second = _F(0)
        for at in range(count * LEVELS):
            b, c = _exp(other[at] - peak), _exp(foreign[at] - peak)
            plain[at] = _exp(plain[at] - peak) + b + c
            total, in_other, in_foreign = total + plain[at], in_other + b, in_foreign + c
            first, second = first + c * floors[at], second + c * floors[at] * floors[at]
        most = log_snr = _F(0)
        for pair in range(count):
            own, start = _F(0), np.uintp(pair * LEVELS)
            for level in range(LEVELS):
                own += plain[start + np.uintp(level)]
                log_snr += plain[start + np.uintp(level)] * _LOG_SNRS[level]
            mass[pair], most = own, max(most, own)
            responsibilities[n, listed[pair]] = own / total

        # The mean of the components' estimates and their spread, by West's update.
        so_far = spread = _F(0)
        for pair in range(count):
            if mass[pair] < _F(LEAST_SHARE) * most:
                continue
            k, kept = listed[pair], _F(0)
            for i in range(size):
                gain[i] = 0
            for level in range(LEVELS):
                weight = plain[pair * LEVELS + level]
                if weight > _F(LEAST_SHARE) * mass[pair]:
                    kept += weight
                    for i in range(size):
                        gain[i] += weight * gains[k, level, i]
                    for i in range(errors.shape[1]):
                        errors[n, i] += weight / total * level_errors[k, level, i]
            for i in range(size):
                filtered[i] = z[pair, i] * gain[i] / kept
                filtered[width + np.uintp(i)] = z[pair, width + np.uintp(i)] * gain[i] / kept
            if len(synthesis):
                _multiply(filtered, synthesis, k, part, 0)
            else:
                for i in range(2 * size):
                    part[0, i] = filtered[i]
            step, apart = mass[pair] / (so_far + mass[pair]), _F(0)
            for i in range(2 * antennas):
                deviation = part[0, i] - means[n, i]
                means[n, i] += step * deviation
                apart += deviation * deviation
            spread, so_far = spread + so_far * step * apart, so_far + mass[pair]
        figures[0, n] = peak + np.log(total)
        for index, value in enumerate((in_other, in_foreign, first, second, log_snr, spread)):
            figures[index + 1, n] = value / total
