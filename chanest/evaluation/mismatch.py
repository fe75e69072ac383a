"""Whether observations look like a model's own site.

Each sample's log-likelihood is ranked among those of the model's held-out channels at the same SNR. On the
same site the ranks are uniform. Both directions count: a site that has lost power scores too high.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import PchipInterpolator

from chanest.errors import InvalidInputError
from chanest.estimation.model import Model
from chanest.estimation.options import Options
from chanest.estimation.request import checks
from chanest.estimation.request.request import read_request
from chanest.estimation.scores import LEVELS, ScoreDistribution
from chanest.evaluation.samples import Samples, antenna_order, first_symbols
from chanest.metrics import complex_noise, energy, ratio_db
from chanest.types import Channels, Indices, Progress, Reals, ignore_progress

MAX_SNR_DB = 30
"""Cleaner observations get noise added. Above this, the score would mostly measure the data's noise floor."""
MIN_DISTANCE_THRESHOLD = 0.15
"""A smaller distance is never a mismatch, however many samples make it significant."""
OUTLIER_LEVEL = 0.01
"""An outlier scores below all but this share of the held-out channels."""
MIN_OUTLIER_THRESHOLD = 0.06
SECTIONS = 40
NO_HELD_OUT_CHANNELS = (
    "The model was not fitted to channels, so it has no held-out channels to compare with. Look at the "
    "unexplained_share of its estimates instead."
)
_KOLMOGOROV_QUANTILE = 1.95  # exceeded by chance once in a thousand times


@dataclass(frozen=True, eq=False)
class Mismatch:
    """How a batch scored, beside the model's held-out channels.

    Attributes:
        scores: log p(y / √power) in nats per entry, (sample,).
        ranks: The share of held-out channels that score lower, (sample,).
        held_out_quantiles: Of their scores at `LEVELS`, averaged over the samples' SNRs, (level,).
        held_out_samples: How many held-out channels there were.
        snr_db: The samples' median SNR, relative to the training power.
    """

    scores: Reals
    ranks: Reals
    held_out_quantiles: Reals
    held_out_samples: int
    snr_db: float

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """Several batches of one SNR as one."""
        scores, ranks = np.concatenate([p.scores for p in parts]), np.concatenate([p.ranks for p in parts])
        return replace(parts[0], scores=scores, ranks=ranks)

    def summary(self) -> dict[str, Any]:
        """The result as JSON values.

        `distance` is the Kolmogorov distance of the two sets of scores, 0 to 1.
        """
        count = len(self.ranks)
        excess = np.sort(self.ranks) - np.arange(count) / count
        distance = float(max(excess.max(), 1 / count - excess.min()))
        standard_error = (1 / count + 1 / self.held_out_samples) ** 0.5
        threshold = max(MIN_DISTANCE_THRESHOLD, _KOLMOGOROV_QUANTILE * standard_error)
        outlier_share = float(np.mean(self.ranks < OUTLIER_LEVEL))
        outlier_threshold = max(
            MIN_OUTLIER_THRESHOLD, OUTLIER_LEVEL + 0.3 * standard_error + 4 * standard_error**2
        )
        has_changed = distance > threshold or outlier_share > outlier_threshold
        return {
            "verdict": "mismatch" if has_changed else "match" if threshold < 0.6 else "too-few-samples",
            "distance": distance,
            "distance_threshold": threshold,
            "outlier_share": outlier_share,
            "outlier_threshold": outlier_threshold,
            "score": float(np.median(self.scores)),
            "held_out_score": float(np.interp(0.5, LEVELS, self.held_out_quantiles)),
            "samples": count,
            "snr_db": self.snr_db,
        }

    def sections(self, rows: Indices) -> list[dict[str, Any]]:
        """The ranks along the dataset, which shows where a change sets in. `rows` numbers the samples."""
        parts = np.array_split(np.arange(len(rows)), min(max(len(rows) // 25, 1), SECTIONS))
        return [
            {
                "first_row": int(rows[part[0]]),
                "last_row": int(rows[part[-1]]),
                "score": float(np.median(self.scores[part])),
                "median_rank": float(np.median(self.ranks[part])),
                "outlier_share": float(np.mean(self.ranks[part] < OUTLIER_LEVEL)),
            }
            for part in parts
        ]


def score_observations(
    model: Model, y: ArrayLike, options: Options, seed: int | np.random.Generator = 0
) -> Mismatch:
    """Rank observations among the model's held-out channels.

    Args:
        model: Of the site.
        y: Of every antenna and subcarrier, (sample, antenna[[, symbol], subcarrier]), or one sample. A slot
            is scored by its first symbol that is not empty.
        options: `noise_variance` or `snr_db`. With neither, the noise is estimated.
        seed: Of the noise that is added above `MAX_SNR_DB`.
    """
    if (held_out := model.site.scores) is None:
        raise InvalidInputError(NO_HELD_OUT_CHANNELS)
    for name, value in options.items():
        if name not in ("noise_variance", "snr_db") and value is not None and np.size(value):  # type: ignore[arg-type]
            raise InvalidInputError(
                f"The mismatch check takes whole observations in white noise, and no {name}. "
                "Its options are noise_variance and snr_db."
            )
    y = checks.complex_samples(y, model.power)
    request = read_request(y, options | _of_any_length(model, y), model.channel_shape, model.power)
    if request.noise.profiles is not None:
        raise InvalidInputError("The mismatch check takes white noise. Give one level, or one per sample.")
    samples, variances = first_symbols(request.grid.y)[:, :, None], request.noise.variances
    samples = samples[:, :, 0, 0] if len(model.channel_shape) == 1 else samples
    if np.isnan(variances[0]):
        estimate = model.estimate_in_full(samples, **_of_any_length(model, samples))
        variances = np.full(len(samples), estimate.noise_variance)

    entries = samples[0].size
    least_variance = model.power / 10 ** (min(MAX_SNR_DB, held_out.snr_db[-1]) / 10)
    if variances.min() < least_variance:
        added = np.sqrt(np.maximum(least_variance - variances, 0)).reshape(-1, *[1] * (samples.ndim - 1))
        samples = samples + added * complex_noise(samples.shape, 1.0, seed)
        variances = np.maximum(variances, least_variance)
    snr_db = 10 * np.log10(model.power / variances)
    if snr_db.min() < held_out.snr_db[0] - 1e-6:
        raise InvalidInputError(
            f"The SNR, relative to the model's training power, is {snr_db.min():.1f} dB. Below "
            f"{held_out.snr_db[0]:g} dB the noise hides the site. Check the noise level and the units of y."
        )
    scores = model.log_likelihood(samples, variances)
    ranks, quantiles = _ranks(held_out, scores, snr_db)
    return Mismatch(scores / entries, ranks, quantiles / entries, held_out.samples, float(np.median(snr_db)))


def score_dataset(
    model: Model,
    samples: Samples,
    snr_db: float,
    own_noise_variance: float | None = None,
    seed: int = 0,
    progress: Progress = ignore_progress,
) -> tuple[Mismatch, float | None]:
    """Score a dataset, and give the model's NMSE in dB on it if it is clean.

    Clean channels are observed at `snr_db` relative to the model's power. Noisy ones are scored as they are.
    A narrowband model sees one random subcarrier of each wideband sample. Of a slot, every model sees the
    first symbol that is not empty, since its held-out channels were snapshots.
    """
    rng, order = np.random.default_rng((seed, 1)), antenna_order(model.layout, samples.layout)
    variance = own_noise_variance or model.power / 10 ** (snr_db / 10)
    parts: list[Mismatch] = []
    error = signal = 0.0
    for block in samples.blocks():
        block = first_symbols(block) if block.ndim == 4 else block
        if block.ndim == 3 and len(model.channel_shape) == 1:
            block = block[np.arange(len(block)), :, rng.integers(block.shape[2], size=len(block))]
        block = block[:, :, None] if block.ndim == 3 else block
        y = block = block.take(order, axis=1)
        if not own_noise_variance:
            y = block + variance**0.5 * complex_noise(block.shape, 1.0, rng)
            options = _of_any_length(model, y) | {"noise_variance": variance}
            error += energy(model.estimate(y, **options) - block)
            signal += energy(block)
        parts.append(score_observations(model, y, {"noise_variance": variance}, rng))
        progress(sum(len(part.ranks) for part in parts) / samples.shape[0])
    return Mismatch.joined(parts), None if own_noise_variance else ratio_db(error, signal)


def _of_any_length(model: Model, y: Channels) -> Options:
    """The option that lets `y` hold slots of another length than the model's own."""
    return {"symbols": y.shape[2]} if y.ndim == 4 and len(model.channel_shape) > 1 else {}


def _ranks(held_out: ScoreDistribution, scores: Reals, snr_db: Reals) -> tuple[Reals, Reals]:
    """Each score's rank at its own SNR, (sample,), and the mean of the quantiles that were used, (level,)."""
    if len(held_out.snr_db) == 1:
        return np.interp(scores, held_out.quantiles[0], LEVELS), held_out.quantiles[0]
    # Straight lines between the stored SNRs would be off by a good part of the scores' spread.
    quantiles_at = PchipInterpolator(held_out.snr_db, held_out.quantiles)
    steps, groups, counts = np.unique(snr_db.round(1), return_inverse=True, return_counts=True)
    medians = PchipInterpolator(held_out.snr_db, held_out.quantiles[:, len(LEVELS) // 2])
    shifted, ranks = scores - medians(snr_db) + medians(steps)[groups], np.empty(len(scores))
    quantiles = np.sort(quantiles_at(steps), axis=1)
    for rows, row in zip(np.split(np.argsort(groups), np.cumsum(counts)[:-1]), quantiles, strict=True):
        ranks[rows] = np.interp(shifted[rows], row, LEVELS)
    return ranks, counts @ quantiles / len(scores)
