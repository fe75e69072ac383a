"""Slots of NR's uplink at 30 kHz, made without the product's simulator."""

import numpy as np

from chanest.estimation.receiver.symbols import constellation
from chanest.metrics import complex_noise, energy, nmse_db, ratio_db

SPACING_HZ = 30e3
INTERVAL_S = 15 / 14 / SPACING_HZ


def fading(slots, antennas=4, prbs=24, spread_s=30e-9, doppler_hz=10, layers=1, seed=0):
    """(slot, layer, antenna, symbol, subcarrier): 16 taps that decay exponentially, independent antennas."""
    rng = np.random.default_rng(seed)
    delays = np.linspace(0, 1, 16) ** 1.5 * 5
    powers = np.exp(-delays) * np.gradient(delays)
    shape = slots, layers, antennas, 1, 16, 8
    shifts = doppler_hz * INTERVAL_S * np.cos(2 * np.pi * rng.random(shape))
    taps = np.exp(2j * np.pi * (shifts * np.arange(14)[:, None, None] + rng.random(shape))).sum(axis=-1)
    waves = np.exp(-2j * np.pi * np.outer(delays * spread_s, np.arange(12 * prbs) * SPACING_HZ))
    return (taps * np.sqrt(powers / powers.sum() / 8) @ waves).astype(np.complex64)


def sent(pilots, slots, modulation="16qam", seed=1):
    """(slot, layer, symbol, subcarrier): the pilots, and data on the symbols that hold none."""
    points = constellation(modulation)
    data = np.random.default_rng(seed).choice(points, (slots, *pilots.shape[-3:]))
    return np.where(pilots.any(axis=(-3, -1), keepdims=True), pilots, data).astype(np.complex64)


def received(h, x, variance, seed=2):
    y = (h * x[:, :, None]).sum(axis=1)
    return y + complex_noise(y.shape, variance, seed)


def neighbour(slots, power, antennas=4, prbs=24):
    """A terminal on the lower half of the band: its signal, and its covariance for each resource block."""
    g = (
        fading(slots, antennas, prbs, seed=7)[:, 0]
        * (np.arange(12 * prbs) < 6 * prbs)
        * np.float32(power**0.5)
    )
    blocks = np.moveaxis(g.reshape(slots, antennas, 14, prbs, 12), 3, 1).reshape(slots, prbs, antennas, -1)
    return g * sent(np.zeros((1, 14, 12 * prbs)), slots, "qpsk", seed=8), blocks @ blocks.conj().mT / 168


def combining_loss_db(h, estimate, covariance, true_covariance):
    """The SINR that an interference-rejecting combiner loses to one with perfect knowledge, for one layer."""

    def sinr(channel, assumed):
        weights = np.einsum("sfab,sbtf->stfa", np.linalg.inv(assumed).repeat(12, axis=1), channel[:, 0])
        noise = np.einsum("stfa,sfab,stfb->stf", weights.conj(), true_covariance.repeat(12, axis=1), weights)
        return np.abs(np.einsum("stfa,satf->stf", weights.conj(), h[:, 0])) ** 2 / noise.real

    return float(np.mean(10 * np.log10(sinr(h, true_covariance) / sinr(estimate, covariance))))


def overstatement_db(answer, h):
    """How far the error variance lies over the true error."""
    return ratio_db(answer.error_variance.sum(dtype=float), energy(h)) - nmse_db(answer.h, h)
