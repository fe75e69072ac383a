"""A site's parameters as users read them, in the data's own units and antenna order."""

import numpy as np

from chanest.estimation.mixture.mixture import Mixture
from chanest.estimation.receiver.doppler import SPREADS
from chanest.estimation.site import Site
from chanest.estimation.vectors.cnn import PARAMETER_NAMES, SNRS_DB
from chanest.types import Array


def parameters_of(site: Site) -> dict[str, Array]:
    """Frequency covariances have about unit power. Each of a CNN's parameters is (SNR, 2N)."""
    return {
        name: value.antenna_covariances() if isinstance(value, Mixture) else value
        for name, value in compact_parameters(site).items()
    }


def compact_parameters(site: Site) -> dict[str, Array | Mixture]:
    """The same with a mixture in the place of its covariances, which may be a thousand times its size."""
    power = site.power
    if site.cnn is not None:
        named = dict(zip(PARAMETER_NAMES, site.cnn.networks.swapaxes(0, 1), strict=True))
        return named | {
            "snr_db": np.array(SNRS_DB),
            "antenna_sequence": site.cnn.sequence,
            "power": np.array(power),
        }
    if site.band is None:
        assert site.mixture is not None
        return _of_mixture(site.mixture, power)
    link = site.band
    for_any_band = _of_mixture(link.space, power * link.centred_power) | {
        "doppler_spreads": SPREADS.copy(),
        "doppler_weights": link.doppler_weights.copy(),
    }
    if site.mixture is None or link.frequency is None or link.pooled_frequency is None:
        return for_any_band
    return {
        **for_any_band,
        "frequency_weights": link.frequency.weights.copy(),
        "frequency_covariances": link.frequency,
        "white_variance": np.array(power * link.centred_power * link.white_power),
        "channel_mean": np.zeros((site.channel_shape[0], link.subcarriers), complex)
        if link.mean is None
        else link.mean * power**0.5,
        **({} if link.pooled_time is None else {"separable_time_covariance": link.pooled_time.copy()}),
        "separable_space_covariance": site.gaussian.antenna_covariances()[0] * power,
        "separable_frequency_covariance": link.pooled_frequency.antenna_covariances()[0],
        **_of_mixture(site.mixture, power, "subband_"),
        **(_of_mixture(link.whole, power, "whole_") if link.whole else {}),
    }


def _of_mixture(mixture: Mixture, power: float, prefix: str = "") -> dict[str, Array | Mixture]:
    scaled = mixture.scaled(power)
    return {
        f"{prefix}weights": scaled.weights.copy(),
        f"{prefix}means": scaled.antenna_means(),
        f"{prefix}covariances": scaled,
    }
