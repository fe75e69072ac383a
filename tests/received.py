"""Received slots with their pilots and data, over the synthetic site of slots."""

from typing import NamedTuple

import numpy as np

import chanest
from chanest.metrics import complex_noise
from tests.released import sites

SPACINGS = {"subcarrier_spacing_hz": 30e3, "symbol_interval_s": 1e-3 / 28}


class Received(NamedTuple):
    y: np.ndarray
    pilots: np.ndarray
    """(sample, layer, symbol, subcarrier)."""
    h: np.ndarray
    bits: np.ndarray
    """Of QPSK, (sample, layer, symbol, subcarrier, bit). Those in the symbols 2 and 11 were not sent."""


def received(count, noise_variance=0.05, seed=0):
    """Two layers to a 2 x 4 array, in one resource block. Each slot has pilots of its own."""
    h = sites.channels(sites.slots, 2 * count, seed).reshape(count, 2, 8, 14, 12)
    pilots = np.array([chanest.dmrs(12, ports=[0, 2], slot=slot % 20) for slot in range(count)], np.complex64)
    bits = np.random.default_rng(seed).integers(2, size=(*pilots.shape, 2))
    sent = (1 - 2 * bits) @ [1, 1j] / np.sqrt(2)
    sent[:, :, [2, 11]] = pilots[:, :, [2, 11]]
    y = (h * sent[:, :, None]).sum(axis=1) + complex_noise((count, 8, 14, 12), noise_variance, seed)
    return Received(y.astype(np.complex64), pilots, h, bits.astype(bool))
