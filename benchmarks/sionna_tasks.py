"""Links in Sionna itself: the task of Sionna Bench, an NR PUSCH, and soundings to predict from."""

import torch
from sionna.phy import config
from sionna.phy.channel import ApplyOFDMChannel, GenerateOFDMChannel, gen_single_sector_topology
from sionna.phy.channel.tr38901 import PanelArray, UMi
from sionna.phy.mapping import BinarySource, Mapper
from sionna.phy.nr import PUSCHConfig, PUSCHReceiver, PUSCHTransmitter
from sionna.phy.ofdm import ResourceGrid, ResourceGridMapper

import chanest.sionna

USERS = 4


class Uplink:
    """Four single-antenna terminals in TR 38.901's UMi, without path loss or shadowing."""

    def __init__(self, carrier_hz, rows, columns, polarizations, grid):
        terminal = PanelArray(1, 1, "single", "V", "omni", carrier_hz)
        kind = ("single", "V") if polarizations == 1 else ("dual", "cross")
        station = PanelArray(rows, columns, *kind, "38.901", carrier_hz)
        self.channel = UMi(carrier_hz, "low", terminal, station, "uplink", False, False)
        self.grid, self.layout = grid, {"array": f"{rows}x{columns}", "polarizations": polarizations}

    def topology(self, slots, speeds_m_s):
        return gen_single_sector_topology(
            slots, USERS, "umi", min_ut_velocity=speeds_m_s[0], max_ut_velocity=speeds_m_s[1]
        )

    def responses(self, slots, speeds_m_s, seed):
        """(slot, 1, antenna, user, 1, symbol, subcarrier)."""
        config.seed, generate, parts = seed, GenerateOFDMChannel(self.channel, self.grid), []
        for _ in range(slots // 10):
            self.channel.set_topology(*self.topology(10, speeds_m_s))
            parts.append(generate(10))
        return torch.cat(parts)

    def fit(self, links, speeds_m_s):
        config.seed = 1
        return chanest.sionna.fit(
            self.channel,
            self.grid,
            links=links,
            new_topology=lambda: self.topology(10, speeds_m_s),
            **self.layout,
        )


class Leaderboard(Uplink):
    """624 subcarriers of 15 kHz, Kronecker pilots in symbols 2 and 11, and 16-QAM."""

    def __init__(self):
        grid = ResourceGrid(
            14,
            624,
            15e3,
            USERS,
            cyclic_prefix_length=44,
            pilot_pattern="kronecker",
            pilot_ofdm_symbol_indices=[2, 11],
        )
        super().__init__(2.6e9, 4, 4, 1, grid)

    @staticmethod
    def noise_variance(ebn0_db):
        return 0.5204 / 10 ** (ebn0_db / 10)

    def send(self, h, no):
        """The bits, and the received grid."""
        bits = BinarySource()([len(h), USERS, 1, 4 * int(self.grid.num_data_symbols)])
        return bits, ApplyOFDMChannel()(ResourceGridMapper(self.grid)(Mapper("qam", 4)(bits)), h, no)


class Pusch(Uplink):
    """Four users on DMRS type 1, ports 0 to 3, in 4 resource blocks of 30 kHz, to 4 x 2 antennas."""

    SPEEDS_M_S = (1.0, 30.0)

    def __init__(self):
        users = []
        for port in range(USERS):
            user = PUSCHConfig()
            user.carrier.n_size_grid, user.carrier.subcarrier_spacing = 4, 30
            user.dmrs.dmrs_port_set, user.dmrs.additional_position = [port], 1
            users.append(user)
        self.transmitter = PUSCHTransmitter(users)
        super().__init__(3.5e9, 1, 4, 2, self.transmitter.resource_grid)

    def send(self, h, no):
        symbols, bits = self.transmitter(len(h))
        return bits, ApplyOFDMChannel()(symbols, h, no)

    def block_errors(self, bits, y, h_hat, err_var, no):
        receiver = PUSCHReceiver(self.transmitter, channel_estimator=lambda y, no: (h_hat, err_var))
        return (receiver(y, no) != bits).any(dim=-1)

    def offset(self, h, early_s, offset_hz):
        """As a receiver sees `h` when the terminals come early, and off frequency."""
        subcarriers_hz = torch.arange(h.shape[-1]) * self.grid.subcarrier_spacing
        times_s = torch.arange(h.shape[-2])[:, None] * self.grid.ofdm_symbol_duration
        return h * torch.exp(2j * torch.pi * (early_s * subcarriers_hz + offset_hz * times_s))


class Soundings(Uplink):
    """Ten soundings 2.5 ms apart, of 48 subcarriers 180 kHz apart."""

    INTERVAL_S, SPEED_M_S = 2.5e-3, 30 / 3.6

    def __init__(self):
        # Sionna spaces its samples by the symbol's duration, so a long cyclic prefix stands for the wait.
        grid = ResourceGrid(10, 48, 180e3)
        grid._cyclic_prefix_length = round(48 * (self.INTERVAL_S * 180e3 - 1))
        super().__init__(2.6e9, 4, 4, 1, grid)
