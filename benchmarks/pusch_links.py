"""NR uplinks in Sionna over TDL channels, with the receivers that the benchmark `receiver` compares."""

from functools import cache, partial
from typing import NamedTuple

import numpy as np
import torch
from scipy.constants import speed_of_light
from sionna.phy import config
from sionna.phy.channel import GenerateOFDMChannel
from sionna.phy.channel.tr38901 import TDL
from sionna.phy.mapping import QAMSource
from sionna.phy.mimo import StreamManagement
from sionna.phy.nr import PUSCHConfig, PUSCHLSChannelEstimator, PUSCHTransmitter, TBDecoder
from sionna.phy.ofdm import LinearDetector
from sionna.phy.utils import complex_normal, ebnodb2no

import chanest
import chanest.sionna
from chanest.estimation.receiver.symbols import llrs_with_known_channel

RECEIVERS = ("perfect knowledge", "chanest", "chanest, pilots alone", "smoother", "LS")
_MODULATIONS = {2: "qpsk", 4: "16qam", 6: "64qam"}


class Slot(NamedTuple):
    """Noise and interference are those of a noise variance of 1."""

    bits: torch.Tensor
    h: np.ndarray
    """After precoding, (1, user, antenna, symbol, subcarrier)."""
    signal: torch.Tensor
    noise: torch.Tensor
    covariance: np.ndarray


class Link:
    """A PUSCH of 30 kHz with one layer for each user, on DMRS ports 0 and 2, and 20 boxplus iterations."""

    def __init__(self, task):
        self._task, users = task, [self._user(task, port) for port in (0, 2)[: len(task.channels)]]
        self._transmitter = PUSCHTransmitter(users)
        grid, bits = self._transmitter.resource_grid, int(users[0].tb.num_bits_per_symbol)
        self._rate = bits, float(users[0].tb.target_coderate), grid
        self._precoder = users[0].precoding_matrix[:, 0] if task.precoded else np.ones(1)
        self._channels = [self._channel(*each, grid, len(self._precoder)) for each in task.channels]
        self._neighbour = self._channel("C300", 100, grid, 1)
        # The users share an identity, and so one decoder.
        self._decoder = TBDecoder(PUSCHTransmitter(users[:1])._tb_encoder, 20, "boxplus")
        ldpc = self._decoder._decoder
        torch.compiler.reset()
        ldpc._bp_iter = torch.compile(ldpc._bp_iter)  # three times as fast

        self._modulation, self._model = _MODULATIONS[bits], chanest.generic_model(antennas=task.antennas)
        self._own = chanest.sionna.Receiver(grid, self._modulation, self._model)
        self._has_data = ~grid.pilot_pattern.mask[:, 0].numpy().astype(bool)
        self._options = {
            "pilots": np.array([user.dmrs_grid[0].T for user in users]),
            "subcarrier_spacing_hz": 30e3,
            "symbol_interval_s": float(grid.ofdm_symbol_duration),
        }
        self._ls = PUSCHLSChannelEstimator(grid, 1, task.dmrs_symbols - 1, 2, interpolation_type="lin")
        streams = StreamManagement(np.ones((1, len(users)), int), 1)
        self._lmmse = LinearDetector("lmmse", "bit", "maxlog", grid, streams, "qam", bits)

    @staticmethod
    def _user(task, port):
        user = PUSCHConfig()
        user.carrier.n_size_grid, user.carrier.subcarrier_spacing = task.prbs, 30
        user.dmrs.dmrs_port_set, user.dmrs.additional_position = [port], task.dmrs_symbols - 1
        user.dmrs.n_scid, user.dmrs.num_cdm_groups_without_data, user.tb.mcs_index = 1, 2, task.mcs
        if task.precoded:
            user.num_antenna_ports, user.precoding, user.tpmi = 2, "codebook", 2
        return user

    def _channel(self, profile, doppler_hz, grid, ports):
        task = self._task
        speed = doppler_hz * speed_of_light / task.carrier_hz
        speeds = {"min_speed": 0.0 if task.speeds_vary else speed, "max_speed": speed}
        model = TDL(profile, None, task.carrier_hz, num_rx_ant=task.antennas, num_tx_ant=ports, **speeds)
        return GenerateOFDMChannel(model, grid)

    def draw(self, seed):
        config.seed = seed
        sent, bits = self._transmitter(1)
        h = torch.cat([generate(1) for generate in self._channels], dim=3)
        signal = (h * sent[:, None, None]).sum(dim=(3, 4))
        noise, antennas = complex_normal(signal.shape), self._task.antennas
        covariance = np.tile(np.eye(antennas, dtype=np.complex64), (1, self._task.prbs, 1, 1))
        if self._task.inr_db is not None:
            other = self._neighbour(1)[:, :, :, 0, 0] * 10 ** (self._task.inr_db / 20)
            other[..., 12 * (self._task.prbs // 2) :] = 0
            noise = noise + other * QAMSource(2)(list(signal.shape[-2:]))
            blocks = other[0, 0].unflatten(-1, (-1, 12)).permute(2, 0, 1, 3).flatten(2)
            covariance += (blocks @ blocks.mH / blocks.shape[-1]).numpy()
        precoded = np.einsum("aupsf,p->uasf", h[0, 0].numpy(), self._precoder).astype(np.complex64)
        return Slot(bits, precoded[None], signal, noise, covariance)

    def blocks(self, receiver, slot):
        """For each user, a function of the SNR in dB: whether its transport block is then right."""

        @cache
        def llrs(snr_db):
            no = float(ebnodb2no(snr_db, *self._rate)) if self._task.is_ebn0 else 10 ** (-snr_db / 10)
            y = slot.signal + no**0.5 * slot.noise
            return self._llrs(receiver, slot, y, no).reshape(*slot.bits.shape[:2], -1)

        def decodes(user, snr_db):
            return torch.equal(self._decoder(llrs(snr_db)[:, user])[0], slot.bits[:, user])

        return [partial(decodes, user) for user in range(slot.bits.shape[1])]

    def _llrs(self, receiver, slot, y, no):
        if receiver == "chanest":
            return self._own(y, no)
        if receiver == "LS":
            return self._lmmse(y, *self._ls(y, torch.tensor(no)), torch.tensor(no))
        grid, h, covariance = y[0].numpy(), slot.h, no * slot.covariance
        if receiver != "perfect knowledge":
            method = "smoother" if receiver == "smoother" else None
            h = self._model.estimate(grid, noise_variance=no, method=method, **self._options)
        llrs = llrs_with_known_channel(grid, h, covariance, (self._modulation,) * h.shape[1])
        return torch.as_tensor(llrs[0][self._has_data])
