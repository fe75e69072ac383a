"""What a real sounder adds to known paths, from plain formulas that share no code with chanest.

Each flaw gives the responses, (snapshot, antenna[, symbol], subcarrier), and the fields that describe it.
The benchmarks use them too.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from chanest.paths import error_field, is_path
from tests.sounding import BANDWIDTH_HZ, FIELDS, Planar, directions, matched, noise, phases

SOUNDER = Planar()
OFFSETS_HZ = (np.arange(128) - 64) * BANDWIDTH_HZ / 128
TOLERANCES = (2.5e-9, np.radians(4), np.radians(8))
"""Half a cell in delay, and a quarter of one in each angle."""
AZIMUTHS_DEG, ELEVATIONS_DEG = np.arange(-90, 91, 3.0), np.arange(-60, 61, 3.0)


@dataclass(frozen=True)
class Scene:
    paths: np.ndarray
    """(snapshot, path, 3), in the order of `FIELDS`."""
    weights: np.ndarray
    """(snapshot, path), of total power 1."""
    rng: np.random.Generator

    def heard(self, across: Callable = SOUNDER.across) -> np.ndarray:
        """The responses of the paths on an array.

        `across` turns azimuths and elevations into (path, antenna).
        """
        pairs = zip(self.paths, self.weights, strict=True)
        return np.array([across(*paths.T[1:]).T * each @ SOUNDER.along(paths[:, 0]) for paths, each in pairs])

    def noisy(self, h: np.ndarray, snr_db: float = 20) -> np.ndarray:
        return h + np.sqrt(np.mean(np.abs(h) ** 2) / 10 ** (snr_db / 10)) * noise(h.shape, self.rng)


def scattered(snapshots: int, seed: int = 0, paths: int = 12) -> Scene:
    """Unrelated snapshots, with paths over 20 dB."""
    rng = np.random.default_rng(seed)
    places = rng.uniform([20e-9, -1, -0.4], [400e-9, 1, 0.4], (snapshots, paths, 3))
    powers = np.logspace(0, -2, paths)
    weights = np.sqrt(powers / powers.sum()) * phases(snapshots * paths, rng).reshape(snapshots, paths)
    return Scene(places, weights, rng)


def six_clusters(snapshots: int, seed: int = 0) -> Scene:
    """A route on which six paths, well apart and over 10 dB, drift slowly."""
    rng = np.random.default_rng(seed)
    spans = ((40e-9, 380e-9), (-0.9, 0.9), (-0.3, 0.3))
    starts = np.column_stack([rng.permutation(np.linspace(*span, 6)) for span in spans])
    starts += rng.normal(size=(6, 3)) * [5e-9, 0.03, 0.02]
    places = starts + np.arange(snapshots)[:, None, None] * rng.normal(size=(6, 3)) * [2e-10, 2e-3, 1e-3]
    powers = np.logspace(0, -1, 6)
    return Scene(places, np.sqrt(powers / powers.sum()) * phases(snapshots * 6, rng).reshape(-1, 6), rng)


def diffuse_power(
    snapshots: int,
    rng: np.random.Generator,
    decay_s: float = 60e-9,
    spread_deg: float = 10,
    bearing_deg: float = 20,
    onset_s: float = 30e-9,
    rays: int | None = None,
) -> np.ndarray:
    """Of power 1, around one bearing and decaying with delay: Gaussian, or else so many `rays` a snapshot."""

    def angles(count: int) -> np.ndarray:
        return np.radians(rng.normal([bearing_deg, 0], [spread_deg, spread_deg / 2], (count, 2)))

    if rays:
        places = (np.c_[onset_s + rng.exponential(decay_s, rays), angles(rays)] for _ in range(snapshots))
        return np.array([SOUNDER.response(each, noise((rays,), rng) / rays**0.5) for each in places])
    across, after_s = SOUNDER.across(*angles(20_000).T), np.arange(0, 600e-9, 1e-9)
    values, vectors = np.linalg.eigh(across.T @ across.conj() / len(across))
    powers = np.exp(-after_s / decay_s)
    taps = noise((snapshots, 32, len(after_s)), rng) * np.sqrt(powers / powers.sum())
    return vectors * np.sqrt(np.abs(values)) @ taps @ SOUNDER.along(onset_s + after_s)


def pattern_of(across: Callable, azimuths_deg=AZIMUTHS_DEG, elevations_deg=ELEVATIONS_DEG) -> dict:
    """What an anechoic chamber would measure."""
    elevation, azimuth = np.radians(np.meshgrid(elevations_deg, azimuths_deg, indexing="ij"))
    response = np.moveaxis(across(azimuth.ravel(), elevation.ravel()), 1, 0)
    response = response.reshape(len(response), *azimuth.shape, *response.shape[2:])
    return {"azimuth_deg": azimuths_deg, "elevation_deg": elevations_deg, "response": response}


def ideal(scene: Scene) -> tuple[np.ndarray, dict]:
    return scene.noisy(scene.heard()), SOUNDER.fields


def diffuse(scene: Scene, share: float = 0.3, **shape: float) -> tuple[np.ndarray, dict]:
    rays = diffuse_power(len(scene.paths), scene.rng, **shape)
    return scene.noisy((1 - share) ** 0.5 * scene.heard() + share**0.5 * rays), SOUNDER.fields


def coupled(scene: Scene, level_db: float = -15, is_regular: bool = True) -> tuple[np.ndarray, dict]:
    """Neighbours couple at `level_db`. The phase follows the distance, or else is each pair's own."""
    apart = np.linalg.norm(SOUNDER.positions_wavelengths[:, None] - SOUNDER.positions_wavelengths, axis=2)
    turns = apart if is_regular else np.triu(scene.rng.random(apart.shape))
    turns = turns if is_regular else turns + turns.T
    strengths = 10 ** (level_db / 20) * (0.5 / np.where(apart > 0, apart, np.inf)) ** 2
    coupling = np.eye(len(apart)) + strengths * np.exp(-2j * np.pi * turns)

    def across(azimuth, elevation):
        return SOUNDER.across(azimuth, elevation) @ coupling

    return scene.noisy(scene.heard(across)), {"bs_pattern": pattern_of(across), "bandwidth_hz": BANDWIDTH_HZ}


def horn(scene: Scene) -> tuple[np.ndarray, dict]:
    """A horn with a beam of 10°, turned in steps of 10° to 15 azimuths at each of 7 elevations."""
    pointings = directions(*np.radians(np.mgrid[-30:31:10, -70:71:10][::-1]).reshape(2, -1))

    def across(azimuth, elevation):
        off_deg = np.degrees(np.arccos((directions(azimuth, elevation) @ pointings.T).clip(-1, 1)))
        return 10 ** (-12 * (off_deg / 10) ** 2 / 20) + 0j

    pattern = pattern_of(across, np.arange(-76, 77, 2.0), np.arange(-36, 37, 2.0))
    return scene.noisy(scene.heard(across)), {"bs_pattern": pattern, "bandwidth_hz": BANDWIDTH_HZ}


def uneven_band(scene: Scene) -> tuple[np.ndarray, dict]:
    """A filter that slopes by 4 dB, rolls off, ripples by ±0.5 dB and bends the phase."""
    x = 2 * OFFSETS_HZ / BANDWIDTH_HZ
    response = 10 ** ((2 * x - 3 * x**4 + 0.5 * np.cos(8 * x)) / 20) * np.exp(0.6j * x**2)
    return scene.noisy(scene.heard() * response), SOUNDER.fields | {"calibration": response}


def wide_band(scene: Scene, share: float = 0.31) -> tuple[np.ndarray, dict]:
    """The band is `share` of the carrier, and each subcarrier has its own wavelength."""
    carrier_hz, h = BANDWIDTH_HZ / share, []
    for paths, weights in zip(scene.paths, scene.weights, strict=True):
        cycles = directions(*paths.T[1:]) @ SOUNDER.positions_wavelengths.T
        waves = np.exp(2j * np.pi * cycles[..., None] * (1 + OFFSETS_HZ / carrier_hz))
        h.append(np.einsum("p,paf,pf->af", weights, waves, SOUNDER.along(paths[:, 0])))
    return scene.noisy(np.array(h)), SOUNDER.fields | {"carrier_hz": carrier_hz}


def switched(scene: Scene, symbols: int = 4, is_shuffled: bool = True) -> tuple[np.ndarray, dict]:
    """The antennas are read one by one over 5 ms, at 14 m/s and 3.5 GHz.

    In their own order they cannot tell shifts beyond ±100 Hz from directions, so the speed is then halved.
    """
    times_s = 5e-3 / 32 * (scene.rng.permutation(32) if is_shuffled else np.arange(32))
    when_s, h = times_s[:, None] + 5e-3 * np.arange(symbols), []
    for paths, weights in zip(scene.paths, scene.weights, strict=True):
        shifts_hz = (163 if is_shuffled else 82) * phases(len(paths), scene.rng).real
        waves = SOUNDER.across(*paths.T[1:])[..., None] * np.exp(
            2j * np.pi * np.multiply.outer(shifts_hz, when_s)
        )
        h.append(np.einsum("p,pas,pf->asf", weights, waves, SOUNDER.along(paths[:, 0])))
    fields = SOUNDER.fields | {"antenna_times_s": times_s, "symbol_interval_s": 5e-3}
    return scene.noisy(np.array(h)), fields


FLAWS = {
    "coupling of −25 dB": partial(coupled, level_db=-25),
    "coupling of −15 dB": coupled,
    "coupling of −15 dB, random phases": partial(coupled, is_regular=False),
    "a 10° horn": horn,
    "a band that varies by 6 dB": uneven_band,
    "6 % bandwidth": partial(wide_band, share=0.06),
    "31 % bandwidth": wide_band,
    "switching over 5 ms at 14 m/s": switched,
}


def undescribed(h: np.ndarray, fields: dict) -> dict:
    """The fields of a user who takes the sounder for an ideal one."""
    array = SOUNDER.fields if h.shape[1] == 32 else {"array": f"1x{h.shape[1]}", "bandwidth_hz": BANDWIDTH_HZ}
    return array | {name: fields[name] for name in ("symbol_interval_s",) if name in fields}


@dataclass(frozen=True)
class Score:
    found: float
    false: float
    """Both in a snapshot, on average."""
    error_ratios: np.ndarray
    """The RMS of error over standard error, for each of `FIELDS`."""


def score(scene: Scene, records: np.ndarray) -> Score:
    found, ratios, records = 0, [np.zeros((0, 3))], records[is_path(records)]
    for number, paths in enumerate(scene.paths):
        own = records[records["snapshot"] == number]
        partners = matched(paths, own, TOLERANCES)
        hits, found = own[partners[partners >= 0]], found + np.sum(partners >= 0)
        errors = np.column_stack([hits[name] for name in FIELDS]) - paths[partners >= 0]
        ratios.append(errors / np.column_stack([hits[error_field(name)] for name in FIELDS]))
    count = len(scene.paths)
    rms = np.sqrt(np.sum(np.concatenate(ratios) ** 2, axis=0) / max(found, 1))
    return Score(found / count, (len(records) - found) / count, rms)
