"""Scores a sample of each model's traffic, so that the metrics show when its site has changed.

Whole observations are ranked among the model's held-out channels. Of received slots, and for a model that
has no such channels, the score is the share of the samples that the estimates did not explain.
"""

import threading
import weakref
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from prometheus_client import Gauge

from chanest.errors import InvalidInputError
from chanest.estimation.model import Model
from chanest.estimation.options import Estimate
from chanest.evaluation.mismatch import score_observations
from chanest.types import Array

LEAST_SAMPLES = 200
MOST_SAMPLES = 500
MOST_ENTRIES = 2**19
"""Of all samples together. A wideband model is scored on fewer samples."""
LEAST_SLOTS = 50


@dataclass
class _Sample:
    ref: str
    wanted: int
    y: list[Array] = field(default_factory=list)
    variances: list[float] = field(default_factory=list)


def _snapshots(model: Model, y: Array) -> Array | None:
    """What would be scored of `y`: (sample, antenna) or, over a band, (sample, antenna, 1, subcarrier)."""
    shape = model.channel_shape
    if y.ndim == 4 or (len(shape) == 3 and y.shape == shape):
        return y.reshape(-1, *y.shape[-3:])[:, :, :1]
    if len(shape) == 1:
        return y.reshape(-1, *shape) if y.shape[-1:] == shape else None
    return y.reshape(-1, shape[0], 1, shape[-1]) if y.shape[-2:] == (shape[0], shape[-1]) else None


class MismatchWatch:
    def __init__(self, gauge: Gauge) -> None:
        self._gauge = gauge
        self._lock = threading.Lock()
        self._samples: weakref.WeakKeyDictionary[Model, _Sample] = weakref.WeakKeyDictionary()
        self._slots: Counter[str] = Counter()
        self._unexplained: defaultdict[str, float] = defaultdict(float)

    def offer(self, ref: str, model: Model, y: Array, options: Mapping[str, Any], result: Estimate) -> None:
        """Keep a copy of some rows of an answered request, if they are whole observations in white noise."""
        if "pilots" in options or model.site.scores is None:
            return self._count(ref, len(y) if y.ndim == 4 else 1, result.unexplained_share)
        is_plain = options.keys() <= {"noise_variance", "snr_db", "method", "include"}
        if result.noise_variance is None or not is_plain or (rows := _snapshots(model, y)) is None:
            return
        if np.size(options.get("noise_variance", options.get("snr_db", 0))) not in (1, len(rows)):
            return
        with self._lock:
            sample = self._samples.get(model) or _Sample(
                ref, min(MOST_SAMPLES, MOST_ENTRIES // rows[0].size + 1)
            )
            self._samples[model] = sample
            if room := sample.wanted - len(sample.y):
                spread = slice(None, None, -(-len(rows) // room))
                sample.y.extend(rows[spread].copy())
                sample.variances.extend(np.broadcast_to(np.ravel(result.noise_variance), len(rows))[spread])

    def _count(self, ref: str, slots: int, unexplained_share: float | None) -> None:
        if unexplained_share is None:
            return
        with self._lock:
            self._slots[ref] += slots
            self._unexplained[ref] += slots * unexplained_share
            if self._slots[ref] >= LEAST_SLOTS:
                self._gauge.labels(ref).set(self._unexplained.pop(ref) / self._slots.pop(ref))

    def score_samples(self) -> None:
        with self._lock:
            full = [
                item for item in self._samples.items() if len(item[1].y) >= min(LEAST_SAMPLES, item[1].wanted)
            ]
            for model, _ in full:
                del self._samples[model]
        for model, sample in full:
            with suppress(InvalidInputError):  # too noisy to tell
                mismatch = score_observations(model, sample.y, {"noise_variance": sample.variances})
                self._gauge.labels(sample.ref).set(mismatch.summary()["distance"])
