"""The CNN at the gain and the noise that a Gaussian prior finds for each vector."""

import numpy as np

from chanest.errors import InvalidInputError
from chanest.estimation.estimator import VectorEstimator
from chanest.estimation.observation import Observation
from chanest.estimation.options import Estimate
from chanest.estimation.vectors.cnn import NEEDS_PLAIN_OBSERVATIONS, Cnn
from chanest.estimation.vectors.estimator import AdaptiveMixture
from chanest.estimation.vectors.posterior import LEAST_NOISE
from chanest.metrics import sample_powers


class AdaptiveCnn(VectorEstimator):
    """The CNN at the gain and noise that `of_gaussian` finds, which also takes the unexplained vectors."""

    extras = ("error_variance",)
    is_adaptive = True

    def __init__(self, cnn: Cnn, of_gaussian: AdaptiveMixture) -> None:
        self._cnn, self._of_gaussian = cnn, of_gaussian

    def estimate_vectors(self, observation: Observation) -> Estimate:
        if observation.matrix is not None:
            raise InvalidInputError(NEEDS_PLAIN_OBSERVATIONS, fields=["method"])
        first = self._of_gaussian.posterior(observation)
        unexplained, power = first.unexplained, first.explained_power
        noise = np.maximum(first.noise_variance, LEAST_NOISE * power)
        h, passed = self._cnn(observation.vectors, power, noise)
        # By Stein's formula, a residual of twice the expected power makes the network worse than no filter.
        excess = sample_powers(observation.vectors - h) / (noise * (1 - passed) + 1e-300)
        is_foreign = (unexplained > 0.5) | (excess > 1.3 + 3 / h.shape[1] ** 0.5)
        is_foreign |= (
            not observation.is_noise_known and sample_powers(observation.vectors - first.h) < 1e-3 * noise
        )
        errors, mean = first.error_variance, np.sum((excess - 1) * (1 - passed) * ~is_foreign) / len(h)
        unforeseen = 2 * max(mean - 2 / h.size**0.5, 0)  # as in `estimator._shared_excess`
        return Estimate(
            np.where(
                observation.noise_variance[:, None] == 0,
                observation.vectors,
                np.where(is_foreign[:, None], first.h, h),
            ),
            first.noise_variance,
            None
            if errors is None
            else np.where(is_foreign[:, None], errors, (noise * (passed + unforeseen))[:, None]),
            unexplained_share=float(np.mean(unexplained > 0.5)),
        )
