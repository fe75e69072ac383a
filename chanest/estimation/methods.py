"""The estimators that a site offers, by the names of the option `method`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from chanest.errors import InvalidInputError
from chanest.estimation.answer import NoiseFinder
from chanest.estimation.baselines.least_squares import LeastSquares
from chanest.estimation.baselines.lmmse import JointLmmse, SeparableLmmse
from chanest.estimation.baselines.omp import Omp
from chanest.estimation.baselines.smoother import Smoother
from chanest.estimation.baselines.windows import Windowed
from chanest.estimation.estimator import Estimator
from chanest.estimation.mixture.backend import Backend
from chanest.estimation.observation import Observation
from chanest.estimation.site import Site
from chanest.estimation.vectors.adaptive_cnn import AdaptiveCnn
from chanest.estimation.vectors.estimator import AdaptiveMixture
from chanest.estimation.vectors.plain import PlainMixture, SampleLmmse
from chanest.estimation.wideband.estimator import WidebandEstimator
from chanest.estimation.wideband.frequency_order import InFrequencyOrder, on_band, places_in_band, ranks
from chanest.estimation.wideband.likelihood import link_log_likelihood
from chanest.estimation.wideband.prior import BandPrior
from chanest.types import Reals

NEED_NO_NOISE = ("ls", "smoother")


@dataclass(frozen=True, eq=False)
class Methods:
    by_name: dict[str, Estimator]
    """The default comes first, and then the baseline that it is usually compared with."""
    find_noise: NoiseFinder
    log_likelihood: Callable[[Observation], Reals]
    """log p(y / √power) of each sample."""


def methods_of(site: Site, backend: Backend) -> Methods:
    gaussian, power = site.gaussian, site.power
    lmmse = SampleLmmse(gaussian, power, backend)
    baselines: dict[str, Estimator] = {
        "sample-lmmse": lmmse,
        "omp": Omp(site.geometry),
        "ls": LeastSquares(),
    }
    if site.cnn is not None:
        of_gaussian = AdaptiveMixture(gaussian, power, backend)
        cnn = AdaptiveCnn(site.cnn, of_gaussian)
        return Methods({"cnn": cnn, **baselines}, of_gaussian.noise_variances, lmmse.log_likelihood)
    if site.mixture is None:
        assert site.band is not None
        default = WidebandEstimator(site.band, site.geometry, power, backend)
        return Methods(
            {"gmm": default, "smoother": Smoother(), "ls": LeastSquares()},
            default.noise_variances,
            _no_scores,
        )
    plain = PlainMixture(site.mixture, power, backend)
    if site.band is None:
        adaptive = AdaptiveMixture(site.mixture, power, backend)
        by_name = {"gmm": adaptive, **baselines, "plain-gmm": plain}
        return Methods(by_name, adaptive.noise_variances, plain.log_likelihood)
    return _wideband_methods(site, site.band, {"subband-gmm": plain, **baselines}, backend)


def _wideband_methods(
    site: Site, band: BandPrior, by_element: dict[str, Estimator], backend: Backend
) -> Methods:
    power, places = site.power, places_in_band(site.geometry)
    default = WidebandEstimator(band, site.geometry, power, backend)
    separable = Windowed(
        SeparableLmmse(site.gaussian, band, power, backend), site.channel_shape[0], band.subcarriers
    )
    by_name: dict[str, Estimator] = {"gmm": default, "separable-lmmse": separable} | by_element
    if band.joint is not None and len(site.channel_shape) == 2:
        by_name["joint-lmmse"] = JointLmmse(band.joint, band.subcarriers, power, backend)
    by_name["smoother"] = Smoother()
    log_likelihood = partial(link_log_likelihood, band, power, backend)
    if places is None:
        return Methods(by_name, default.noise_variances, log_likelihood)
    in_order: dict[str, Estimator] = {
        name: InFrequencyOrder(each, ranks(places) if name in by_element else places)
        for name, each in by_name.items()
    }
    return Methods(
        in_order,
        lambda observation: default.noise_variances(on_band(observation, places)),
        lambda observation: log_likelihood(on_band(observation, places)),
    )


def _no_scores(observation: Observation) -> Reals:
    raise InvalidInputError(
        "This model was not fitted to channels, so it cannot score them. "
        "Read the unexplained_share of its estimates."
    )
