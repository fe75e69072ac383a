"""The mixture as the paper has it, at its trained gain, and LMMSE as the mixture of one component."""

import math

from chanest.array_library import library_of
from chanest.estimation.estimator import VectorEstimator
from chanest.estimation.mixture.backend import Backend
from chanest.estimation.mixture.conditional_mean import ConditionalMean, Posterior
from chanest.estimation.mixture.mixture import Mixture
from chanest.estimation.observation import Observation
from chanest.estimation.options import Estimate
from chanest.types import Reals


class PlainMixture(VectorEstimator):
    """The paper's equations 4 to 7 on exactly `mixture`, scaled to `power`."""

    extras: tuple[str, ...] = ("error_variance", "responsibilities")
    takes_tensors = True

    def __init__(self, mixture: Mixture, power: float, backend: Backend) -> None:
        self._mixture, self._power, self._backend = mixture, power, backend

    def posterior(self, observation: Observation) -> Posterior:
        denoise = ConditionalMean(self._mixture, self._backend, observation.matrix)
        y, relative_noise = observation.vectors, observation.noise_variance / self._power
        return denoise(y, library_of(y).full(len(y), self._power), relative_noise, observation.include)

    def estimate_vectors(self, observation: Observation) -> Estimate:
        posterior = self.posterior(observation)
        return Estimate(posterior.h, None, posterior.error_variance, posterior.responsibilities)

    def log_likelihood(self, observation: Observation) -> Reals:
        """log p(y / √power) of each sample."""
        entries: int = observation.y.shape[1]
        return self.posterior(observation).log_likelihood + entries * math.log(self._power)


class SampleLmmse(PlainMixture):
    """LMMSE with the sample covariance, which is the mixture of that one component."""

    extras = ("error_variance",)
