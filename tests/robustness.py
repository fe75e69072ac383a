"""What a receiver sees, as a grid of cells: the benchmark runs all of it, and a test a slice."""

import itertools
from dataclasses import dataclass, field

import numpy as np

from chanest import InvalidInputError
from chanest.metrics import complex_noise, nmse_db, ratio_db

SNRS_DB = (-10, 0, 10, 20, 30, 40)
OFFSET = 0.015
"""In cycles per symbol: 200 Hz at a spacing of 15 kHz."""
MEASURED_NOISE_SNR_DB = 20
"""Above this, a measured set's own noise cannot be told from the noise that was added."""
TARGETS_DB = {
    "given": {
        "behind LS": 0.5,
        "cost of gain": 0.3,
        "cost of timing": 1,
        "error_variance off, own site": 1.5,
        "error_variance too low, elsewhere": 3,
    },
    "unknown": {"behind LS": 1, "error_variance off, own site": 1.5, "error_variance too low, elsewhere": 3},
}


@dataclass
class Site:
    """A model, test channels of its site, and channels of other sites by name."""

    name: str
    model: object
    channels: np.ndarray
    elsewhere: dict = field(default_factory=dict)
    is_measured: bool = False
    radio_chains: int | None = None
    """Where a vector holds several subcarriers: how many antennas take turns in it."""


@dataclass(frozen=True)
class Cell:
    site: str
    change: str
    is_own_site: bool
    pattern: str
    noise: str
    batch: int
    snr_db: float
    nmse_db: float
    ls_db: float
    lmmse_db: float
    smoother_db: float | None
    predicted_db: float
    unexplained_share: float

    def __str__(self):
        return f"{self.site}, {self.change}, {self.pattern}, {self.snr_db:g} dB"


def patterns(site):
    """The options that say what is observed, by name. A CNN needs every antenna."""
    found, channels = {"everything": {}}, site.channels
    if channels.ndim == 4:
        slot = {"symbols": channels.shape[2]}
        comb = {"observed_symbols": [2, 11], "observed_subcarriers": np.arange(0, channels.shape[3], 4)}
        return {
            "two symbols, every fourth subcarrier": slot | comb,
            "three whole symbols": slot | {"observed_symbols": [2, 7, 11]},
        }
    if channels.ndim == 3:
        subcarriers = np.arange(channels.shape[2])
        found["every fourth subcarrier"] = {"observed_subcarriers": subcarriers[::4]}
        found["half the band"] = {"observed_subcarriers": subcarriers[: len(subcarriers) // 2]}
    elif channels.shape[1] >= 8 and site.model.kind != "cnn":
        antennas = np.random.default_rng(0).permutation(channels.shape[1])
        found["half the antennas"] = {"observed": np.sort(antennas[: len(antennas) // 2])}
    return found


def changes(site, pattern, gains_db):
    """(name, whether it is the model's own site, channels, each terminal's gain)."""
    h, rng = site.channels, np.random.default_rng(1)
    yield "as trained", True, h, 1.0
    for gain_db in gains_db:
        yield f"gain {gain_db:+} dB", True, h, 10 ** (gain_db / 20)
    yield "gains over 60 dB", True, h, 10 ** rng.uniform(-1.5, 1.5, len(h))
    if h.ndim == 4:
        yield (
            "frequency offset",
            True,
            h * np.exp(2j * np.pi * OFFSET * np.arange(h.shape[2]))[:, None].astype(h.dtype),
            1.0,
        )
    if h.ndim > 2:
        alias_period = 1 / np.diff(pattern.get("observed_subcarriers", [0, 1]))[0]
        for sixths in (-1, -0.3, 0.3, 1):
            ramp = np.exp(-2j * np.pi * sixths / 6 * alias_period * np.arange(h.shape[-1]))
            yield f"timing {sixths:+}/6", True, h * ramp.astype(h.dtype), 1.0
    chains = site.radio_chains or h.shape[1]
    for name, draws, degrees in (("noise", len(h), 3), ("noise", len(h), 15), ("offsets", 1, 30)):
        phases = np.tile(np.radians(degrees) * rng.standard_normal((draws, chains)), h.shape[1] // chains)
        turned = h * np.exp(1j * phases).astype(h.dtype).reshape(draws, -1, *[1] * (h.ndim - 2))
        yield f"phase {name} of {degrees}°", False, turned, 1.0
    for name, other in site.elsewhere.items():
        yield name, False, other, 1.0


def cells(site, noise, batch, samples, snrs_db=SNRS_DB, gains_db=(-30, -10, -5, 5, 10, 30)):
    """Every cell of one site, in calls of `batch` samples. `noise` is "given" or "unknown"."""
    for pattern_name, pattern in patterns(site).items():
        for (change, is_own_site, h, gain), snr_db in itertools.product(
            changes(site, pattern, gains_db), snrs_db
        ):
            is_untold = np.ndim(gain) > 0 or (site.is_measured and snr_db > MEASURED_NOISE_SNR_DB)
            if noise == "unknown" and is_untold:  # it is one level for a batch, so terminals must share it
                continue
            rows = np.arange(samples) * max(len(h) // samples, 1) % len(h)
            gains = np.broadcast_to(gain, len(h))[rows]
            figures = _measure(site.model, h[rows], gains, pattern, noise, batch, snr_db)
            if figures:
                yield Cell(site.name, change, is_own_site, pattern_name, noise, batch, snr_db, *figures)


def _measure(model, h, gains, pattern, noise, batch, snr_db):
    """Errors are taken relative to each terminal's gain, so that the weak count as much as the strong."""
    variance = np.mean(np.abs(h) ** 2, dtype=float) / 10 ** (snr_db / 10)
    seen = h[:, pattern.get("observed", slice(None))][..., pattern.get("observed_subcarriers", slice(None))]
    seen = seen[:, :, pattern["observed_symbols"]] if h.ndim == 4 else seen
    scale = gains.astype(h.real.dtype).reshape(-1, *[1] * (h.ndim - 1))
    y, variances = scale * (seen + complex_noise(seen.shape, variance, 0)), variance * gains**2
    try:
        answers = [
            model.estimate_in_full(
                y[start : start + batch],
                noise_variance=None if noise == "unknown" else variances[start : start + batch, None],
                include="error_variance",
                **pattern,
            )
            for start in range(0, len(y), batch)
        ]
    except InvalidInputError as error:
        if "noise level cannot be estimated" not in str(error):
            raise
        return None
    estimate = np.concatenate([answer.h for answer in answers]) / scale
    predicted = np.concatenate([answer.error_variance for answer in answers]) / scale**2

    def baseline_db(method):
        return nmse_db(
            model.estimate(y, noise_variance=variances[:, None], method=method, **pattern) / scale, h
        )

    return (
        nmse_db(estimate, h),
        baseline_db("ls"),
        baseline_db("separable-lmmse" if h.ndim > 2 else "sample-lmmse"),
        baseline_db("smoother") if h.ndim > 2 else None,
        ratio_db(predicted.mean(dtype=float), np.mean(np.abs(h) ** 2, dtype=float)),
        float(np.mean([answer.unexplained_share for answer in answers])),
    )


def worst_cells(found):
    """For each measure, (its worst value in dB, the cell that has it). Larger is worse."""

    def conditions(cell):
        return cell.site, cell.pattern, cell.snr_db, cell.noise, cell.batch

    as_trained = {conditions(cell): cell.nmse_db for cell in found if cell.change == "as trained"}

    def cost(cell):
        return cell.nmse_db - as_trained[conditions(cell)]

    measures = {
        "behind LS": [(cell.nmse_db - cell.ls_db, cell) for cell in found],
        "behind LMMSE": [(cell.nmse_db - cell.lmmse_db, cell) for cell in found],
        "behind the smoother": [
            (cell.nmse_db - cell.smoother_db, cell) for cell in found if cell.smoother_db is not None
        ],
        "cost of gain": [(cost(cell), cell) for cell in found if cell.change.startswith("gain")],
        "cost of timing": [(cost(cell), cell) for cell in found if cell.change.startswith("timing")],
        "error_variance off, own site": [
            (abs(cell.predicted_db - cell.nmse_db), cell) for cell in found if cell.is_own_site
        ],
        "error_variance too low, elsewhere": [
            (cell.nmse_db - cell.predicted_db, cell) for cell in found if not cell.is_own_site
        ],
    }
    return {name: max(values, key=lambda pair: pair[0]) for name, values in measures.items() if values}
