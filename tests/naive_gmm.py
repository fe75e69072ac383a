"""The estimator of a Gaussian mixture, straight from its formulas in float64, and data to try it on."""

import numpy as np
from scipy.special import logsumexp

VECTOR_EXTRAS = ("error_variance", "responsibilities")
"""All that a narrowband request may include."""


def naive_posterior(parameters, y, noise_covariance, matrix=None):
    """h, error_variance, responsibilities and log_likelihood for y = A h + n, one component at a time."""
    y = np.asarray(y, np.complex128)
    if matrix is None:
        matrix = np.eye(y.shape[1])
    if np.ndim(noise_covariance) == 0:
        noise_covariance = noise_covariance * np.eye(len(matrix))
    log_joint, estimates, variances = [], [], []
    for weight, mean, covariance in zip(
        parameters["weights"], parameters["means"], parameters["covariances"], strict=True
    ):
        seen = matrix @ covariance @ matrix.conj().T + noise_covariance
        centred = (y - matrix @ mean).T
        whitened = np.linalg.solve(seen, centred)
        distances = np.sum(centred.conj() * whitened, axis=0).real
        log_joint.append(np.log(weight) - np.linalg.slogdet(np.pi * seen)[1] - distances)
        cross = covariance @ matrix.conj().T
        estimates.append(mean + (cross @ whitened).T)
        variances.append(np.diag(covariance - cross @ np.linalg.solve(seen, cross.conj().T)).real)
    log_likelihood = logsumexp(log_joint, axis=0)
    shares = np.exp(np.array(log_joint) - log_likelihood)[:, :, None]
    h = np.sum(shares * np.array(estimates), axis=0)
    errors = np.sum(shares * (np.array(variances)[:, None] + np.abs(np.array(estimates) - h) ** 2), axis=0)
    return {
        "h": h,
        "error_variance": errors,
        "responsibilities": shares[:, :, 0].T,
        "log_likelihood": log_likelihood,
    }


def worst_relative_error(values, reference):
    """The largest of the rows' ‖value − reference‖ / ‖reference‖."""
    return float(np.max(np.linalg.norm(values - reference, axis=-1) / np.linalg.norm(reference, axis=-1)))


def clustered_channels(count, rows=2, columns=6, seed=0):
    """Row-major channels of about unit power: each is ten close rays around a random direction."""
    rng = np.random.default_rng(seed)
    row, column = np.divmod(np.arange(rows * columns), columns)
    horizontal = rng.uniform(-2.5, 2.5, (count, 1, 1)) + 0.15 * rng.standard_normal((count, 10, 1))
    vertical = rng.uniform(0, 1, (count, 1, 1)) + 0.1 * rng.standard_normal((count, 10, 1))
    gains = rng.standard_normal((count, 10, 2)) @ [1, 1j] / np.sqrt(20)
    return np.einsum("sr,sra->sa", gains, np.exp(1j * (vertical * row + horizontal * column))).astype(
        np.complex64
    )
