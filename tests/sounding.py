"""Soundings of known paths, from plain formulas that share no code with chanest."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

BANDWIDTH_HZ = 200e6
FIELDS = ("delay_s", "aod_rad", "eod_rad")


@dataclass(frozen=True)
class Planar:
    """Half-wavelength elements, listed row by row from the top."""

    rows: int = 4
    columns: int = 8
    subcarriers: int = 128

    @property
    def fields(self) -> dict:
        return {"bs_rows": self.rows, "bs_columns": self.columns, "bandwidth_hz": BANDWIDTH_HZ}

    @property
    def entries(self) -> int:
        return self.rows * self.columns * self.subcarriers

    @property
    def positions_wavelengths(self) -> np.ndarray:
        row, column = np.indices((self.rows, self.columns)).reshape(2, -1)
        return np.c_[0 * row, column - column.mean(), row.mean() - row] / 2

    def across(self, azimuth_rad, elevation_rad) -> np.ndarray:
        """(path, antenna)"""
        return np.exp(2j * np.pi * directions(azimuth_rad, elevation_rad) @ self.positions_wavelengths.T)

    def along(self, delay_s) -> np.ndarray:
        """(path, subcarrier)"""
        offsets_hz = (np.arange(self.subcarriers) - self.subcarriers // 2) * BANDWIDTH_HZ / self.subcarriers
        return np.exp(-2j * np.pi * np.outer(delay_s, offsets_hz))

    def response(self, paths: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(antenna, subcarrier) of `paths`, which is (path, 3) in the order of `FIELDS`."""
        return self.across(*paths.T[1:]).T * weights @ self.along(paths[:, 0])

    def weights(self, snr_db, rng: np.random.Generator) -> np.ndarray:
        """Of random phase, with these SNRs after integration in noise of variance 1."""
        return np.sqrt(10 ** (np.array(snr_db) / 10) / self.entries) * phases(len(snr_db), rng)

    def cramer_rao(self, paths: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(path, 3): the least standard deviations in noise of variance 1, from the whole Jacobian."""
        columns = []
        for path, weight in zip(paths[:, None], weights, strict=True):
            steps = np.diag([1e-13, 1e-6, 1e-6])
            columns += [
                (self.response(path + step, weight) - self.response(path - step, weight)) / 2
                for step in steps
            ]
            columns += [self.response(path, 1e-6), self.response(path, 1e-6j)]
        jacobian = np.reshape(columns, (len(columns), -1))
        variances = np.diag(np.linalg.inv(2 * (jacobian.conj() @ jacobian.T).real))
        return np.sqrt(variances.reshape(-1, 5)[:, :3]) * steps.diagonal()


def directions(azimuth_rad, elevation_rad) -> np.ndarray:
    azimuth, elevation = np.broadcast_arrays(azimuth_rad, elevation_rad)
    return np.c_[np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)]


def phases(count: int, rng: np.random.Generator) -> np.ndarray:
    return np.exp(2j * np.pi * rng.random(count))


def noise(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    return rng.normal(0, 0.5**0.5, (*shape, 2)) @ [1, 1j]


def trial(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """15 paths at 28 to 56 dB on `Planar()`, two of them half a delay cell apart, and their response."""
    paths = rng.uniform([20e-9, -1, -0.5], [500e-9, 1, 0.5], (15, 3))
    paths[1] = paths[0] + [0.5 / BANDWIDTH_HZ, 0, 0]
    h = Planar().response(paths, Planar().weights(rng.permutation(np.linspace(28, 56, 15)), rng))
    return paths, h + noise(h.shape, rng)


def matched(paths: np.ndarray, found: np.ndarray, tolerances: tuple[float, ...]) -> np.ndarray:
    """(path,): the record of `found` within `tolerances` of each path, or −1. None is used twice."""
    estimates = np.column_stack([found[name] for name in FIELDS[: len(tolerances)]])
    offsets = np.abs((paths[:, None, : len(tolerances)] - estimates) / tolerances).max(axis=2)
    rows, columns = linear_sum_assignment(np.minimum(offsets, 1.001))
    partners = np.full(len(paths), -1)
    partners[rows] = np.where(offsets[rows, columns] <= 1, columns, -1)
    return partners


def near_field(sounder: Planar, range_wavelengths: float, azimuth_rad: float) -> np.ndarray:
    """(antenna,): the phases of a spherical wave."""
    source = range_wavelengths * directions(azimuth_rad, 0.1)
    return np.exp(-2j * np.pi * np.linalg.norm(source - sounder.positions_wavelengths, axis=1))
