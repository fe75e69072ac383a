"""Least squares: the observation as it is."""

import numpy as np

from chanest.errors import InvalidInputError
from chanest.estimation.estimator import VectorEstimator
from chanest.estimation.observation import Observation
from chanest.estimation.options import Estimate


class LeastSquares(VectorEstimator):
    """The h of least norm among those that explain y best. It is zero where nothing was observed."""

    extras = ("error_variance",)

    def estimate_vectors(self, observation: Observation) -> Estimate:
        y, matrix = observation.vectors, None if observation.matrix is None else observation.matrix.values
        if matrix is None:
            h, noise_gain = y.copy(), np.ones(y.shape[1])
        else:
            inverse = np.linalg.pinv(matrix)
            h, noise_gain = y @ inverse.T, np.vecdot(inverse, inverse).real
        if "error_variance" not in observation.include:
            return Estimate(h)
        if matrix is not None and np.linalg.matrix_rank(matrix) < matrix.shape[1]:
            raise InvalidInputError(
                "include asks for error_variance, which ls gives only if y determines every antenna.",
                fields=["include", "method"],
            )
        return Estimate(h, error_variance=observation.noise_variance[:, None] * noise_gain)
