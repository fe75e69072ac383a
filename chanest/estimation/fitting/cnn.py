"""Training one network for each SNR, by Adam on fresh noise."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from chanest.checkpoint import Checkpoint
from chanest.estimation.fitting.training import TrainingData
from chanest.estimation.settings import FitSettings
from chanest.estimation.vectors.cnn import (
    SNRS_DB,
    Cnn,
    error_and_gradient,
    gains,
    relative_power,
    to_antennas,
    to_directions,
)
from chanest.metrics import complex_noise, energy
from chanest.types import Channels, Indices, Progress, Reals, ignore_progress, progress_within

MAX_TRAINING_ENTRIES = 2**24
"""A larger dataset is subsampled, which costs networks of 8N parameters nothing."""
STEPS_PER_ITERATION = (15, 15, 15, 20, 30, 40, 60, 100)
"""At each SNR. The higher it is, the finer the spectrum that the kernels must resolve."""
TRIAL_SHARE = 0.15
"""Of an SNR's steps, spent on each starting point before the better one is trained on."""
BATCH_SIZE = 64
LEARNING_RATE = 0.025
CHECKS = 10
"""How often a run is scored on the held-out channels. Its best state is kept."""


def learn_cnn(data: TrainingData, settings: FitSettings, progress: Progress, checkpoint: Checkpoint) -> Cnn:
    """The network is one-dimensional, so held-out data choose between reading rows and reading columns."""
    layout, rows = data.layout, np.random.default_rng(settings.seed).permutation(data.fitted)
    fitted = data.load(np.sort(rows[: MAX_TRAINING_ENTRIES // layout.antennas]))[:, :, 0]
    held_out = data.load(data.held_out)[:, :, 0]

    def trainer(sequence: Indices) -> Trainer:
        return Trainer(
            fitted.take(sequence, axis=1),
            held_out.take(sequence, axis=1),
            settings.max_iterations,
            settings.seed,
        )

    if (state := checkpoint.load()) is not None:
        sequence, networks = state["sequence"], list(state["networks"])
    else:
        by_rows = layout.row_major_indices
        sequences = [by_rows, by_rows.reshape(layout.shape).mT.ravel()][: 1 + (min(layout.shape[1:]) > 1)]
        waiting = progress_within(progress, 0, 0)
        sequence, networks = min(sequences, key=lambda order: trainer(order).trial_error(waiting)), []
    for network in trainer(sequence).networks(networks.copy(), progress_within(progress, 0.05, 1)):
        networks.append(network)
        checkpoint.offer(lambda: {"sequence": sequence, "networks": np.array(networks)})
    return Cnn(np.array(networks), sequence)


@dataclass(frozen=True)
class Trainer:
    """`channels` and `held_out` are (sample, antenna), of unit mean power."""

    channels: Channels
    held_out: Channels
    iterations: int
    seed: int

    def networks(self, done: list[Reals], progress: Progress = ignore_progress) -> Iterator[Reals]:
        """The networks of `SNRS_DB` that follow those `done`.

        The error has poor local minima. So each SNR tries two starts, a soft threshold and the network of
        the SNR below, and goes on from the better.
        """
        previous = done[-1] if done else None
        ends = np.cumsum((0, *STEPS_PER_ITERATION)) / sum(STEPS_PER_ITERATION)
        for index in range(len(done), len(SNRS_DB)):
            snr_db, steps = SNRS_DB[index], self.iterations * STEPS_PER_ITERATION[index]
            starts = [self._soft_threshold(snr_db)]
            if previous is not None:
                starts.append(previous * np.array([[10**-0.25], [1], [1], [1]], np.float32))
            stage = progress_within(progress, float(ends[index]), float(ends[index + 1]))
            waiting = progress_within(stage, 0, 0)
            trials = [self._descend(start, snr_db, int(TRIAL_SHARE * steps), waiting) for start in starts]
            previous = self._descend(min(trials, key=lambda trial: trial[0])[1], snr_db, steps, stage)[1]
            yield previous

    def trial_error(self, progress: Progress = ignore_progress) -> float:
        """The held-out error after a short run at 10 dB, to compare ways of ordering the antennas."""
        return self._descend(self._soft_threshold(10), 10, 8 * self.iterations, progress)[0]

    def _soft_threshold(self, snr_db: float) -> Reals:
        """w = min(1, p·constant): strong directions pass, and weak ones are damped."""
        network = np.zeros((4, 2 * self.channels.shape[1]), np.float32)
        network[0, 0], network[2, 0] = -0.2 / (1 + 10 ** (-snr_db / 10)), -1
        network[1] = network[3] = 1
        return network

    def _descend(self, start: Reals, snr_db: int, steps: int, progress: Progress) -> tuple[float, Reals]:
        """The least held-out error along a run of Adam, and the network that had it."""
        variance, rng = 10 ** (-snr_db / 10), np.random.default_rng((self.seed, steps, SNRS_DB.index(snr_db)))
        # A kernel's taps all act on every output, and the first kernel's input grows with the SNR.
        kernel_rate = min(6.4 / self.channels.shape[1], 0.3)
        rates = LEARNING_RATE * np.array(
            [[kernel_rate * (1 + 1 / variance) ** -0.6], [1], [kernel_rate], [1]]
        )
        held_out_error = self._scorer(variance)
        network, mean, square = start.copy(), np.zeros(start.shape), np.zeros(start.shape)
        best = held_out_error(start), start
        for step in range(1, steps + 1):
            truth = self.channels[rng.integers(len(self.channels), size=BATCH_SIZE)]
            y = truth + complex_noise(truth.shape, variance, rng)
            gradient = error_and_gradient(network, y, truth, variance)[1]
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            schedule = (
                min(step / 50, 1) * (1 - (step - 1) / steps) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
            )
            network -= schedule * rates * mean / (np.sqrt(square) + 1e-12)
            if step * CHECKS % steps < CHECKS and (error := held_out_error(network)) < best[0]:
                best = error, network.copy()
            progress(step / steps)
        return best

    def _scorer(self, variance: float) -> Callable[[Reals], float]:
        truth = np.resize(self.held_out, (max(len(self.held_out), 512), self.held_out.shape[1]))
        z = to_directions(truth + complex_noise(truth.shape, variance, self.seed))
        power = relative_power(z, variance)
        return lambda network: energy(to_antennas(gains(network, power) * z) - truth)
