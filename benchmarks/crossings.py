"""The SNR at which a receiver reaches a block error rate, from few decodings.

A slot's channel, bits and noise are drawn once, and only the noise's level changes. So each of its blocks has
a threshold, the least SNR at which it is decoded, and the BLER at an SNR is the share of thresholds above it.
A block that is decoded at one SNR is taken to be decoded at every higher one. Only the highest thresholds
decide where the BLER crosses 10 % or 1 %, so most blocks are decoded once, at an SNR a little below that.
"""

import numpy as np

STEP_DB = 0.25
FLOOR_QUANTILE, SLOTS_BEFORE_FLOOR = 0.7, 30
RESAMPLINGS = 1000


class Thresholds:
    """Of one receiver's blocks, (slot, user). They are infinite for blocks that fail at the highest SNR."""

    def __init__(self, lowest_db, highest_db):
        self._floor, self._top = round(lowest_db / STEP_DB), round(highest_db / STEP_DB)
        self._rungs, self._last_floor = [], self._floor

    def add(self, blocks, like=None):
        """`blocks` has a function for each user of the next slot: whether it is decoded at an SNR in dB.

        If the `Thresholds` of another receiver, `like`, hold that slot already, the search starts there.
        """
        guesses = [self._floor] * len(blocks)
        if like is not None:
            guesses = [self._floor + min(rung, like._top) - like._last_floor for rung in like._rungs[-1]]
        self._rungs.append([self._search(*each) for each in zip(blocks, guesses, strict=True)])
        self._last_floor = self._floor
        if len(self._rungs) >= SLOTS_BEFORE_FLOOR:
            usual = np.quantile(self._rungs, FLOOR_QUANTILE, method="lower")
            self._floor = int(np.clip(usual - 1, self._floor, self._top))

    def _search(self, decodes, guess):
        """The lowest rung from the floor up that decodes: by doubling steps from `guess`, then by halving."""
        failed, rung, step = self._floor - 1, min(guess, self._top), 1
        while not decodes(rung * STEP_DB):
            if rung == self._top:
                return np.inf
            failed, rung, step = rung, min(rung + step, self._top), 2 * step
        while failed < self._floor and rung - step > failed:
            if not decodes((rung - step) * STEP_DB):
                failed = rung - step
            else:
                rung, step = rung - step, 2 * step
        while rung - failed > 1:
            middle = (rung + failed) // 2
            failed, rung = (failed, middle) if decodes(middle * STEP_DB) else (middle, rung)
        return rung

    def crossings_db(self, bler):
        """Where the BLER falls to `bler`: first of the slots as drawn, then of resamplings of them.

        Every receiver gets the same resamplings, so differences between receivers are paired. A crossing
        outside the SNRs that were tried is infinite.
        """
        rungs = np.array(self._rungs, float)
        slots = np.random.default_rng(0).integers(len(rungs), size=(RESAMPLINGS, len(rungs)))
        samples = np.concatenate([rungs[None], rungs[slots]]).reshape(RESAMPLINGS + 1, -1)
        first = np.quantile(samples, 1 - bler, axis=1, method="inverted_cdf", keepdims=True)
        failing, within = np.mean(samples > first, axis=1), np.mean(samples == first, axis=1)
        crossings_db = STEP_DB * (first[:, 0] - (bler - failing) / within)
        return np.where(
            first[:, 0] > self._floor, crossings_db, np.inf if self._floor == self._top else -np.inf
        )


def with_interval(values_db):
    """The first value, with the 95 % interval of the others."""
    if not np.isfinite(values_db[0]):
        return "not reached" if values_db[0] > 0 else "out of range"
    low, high = np.quantile(
        np.nan_to_num(values_db[1:], nan=np.inf, posinf=np.inf, neginf=-np.inf),
        [0.025, 0.975],
        method="nearest",
    )
    return f"{values_db[0]:.2f} ({low:.2f} to {high:.2f})"
