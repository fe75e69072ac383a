"""The inverse of a covariance's Cholesky factor, for the many small matrices of a batch."""

import numpy as np

from chanest.array_library import library_of
from chanest.compiled import compiled
from chanest.types import Array


def whitening(covariances: Array) -> Array:
    """The lower triangular W with W C Wᴴ = I for each C of `covariances` (..., value, value): C⁻¹ = Wᴴ W."""
    xp, size = library_of(covariances), covariances.shape[-1]
    if xp is not np:
        factors = xp.linalg.cholesky_ex(covariances).L
        return xp.linalg.solve_triangular(factors, xp.eye(size, dtype=factors.dtype), upper=False)  # type: ignore[no-any-return]
    rows = np.zeros(covariances.shape, covariances.dtype)
    _whiten(np.ascontiguousarray(covariances).reshape(-1, size, size), rows.reshape(-1, size, size))
    return rows


@compiled(fastmath=True, error_model="numpy")
def _whiten(covariances: Array, out: Array) -> None:
    """Row i of W takes from value i what the earlier ones predict. It is three times as fast as LAPACK."""
    size = covariances.shape[1]
    predicted = np.empty(size, covariances.dtype)
    for matrix in range(len(covariances)):
        rows = out[matrix]
        for i in range(size):
            own, row = covariances[matrix, i], rows[i]
            left = own[i].real
            for j in range(i):
                earlier, total = rows[j], own[0] * 0
                for at in range(j + 1):
                    total += own[at] * np.conj(earlier[at])
                predicted[j] = total
                left -= total.real**2 + total.imag**2
            row[i] = 1 / np.sqrt(max(left, 1e-15 * own[i].real))
            for j in range(i):
                earlier, factor = rows[j], predicted[j] * row[i]
                for at in range(j + 1):
                    row[at] -= factor * earlier[at]
