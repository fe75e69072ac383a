"""Slots in interference and in uneven batches, for the robustness benchmark.

One terminal sends DMRS on two symbols of 24 resource blocks, to 4 antennas. The neighbour is another terminal
of the same cell's kind, whose symbols are unknown.
"""

import numpy as np

import chanest
from benchmarks.harness import print_table
from chanest.metrics import complex_noise, nmse_db, ratio_db

SUBCARRIERS, TRAINING, SLOTS = 288, 400, 100
NOISE_VARIANCE = 0.1
RADIO = {"bs_rows": 2, "bs_columns": 2, "subcarrier_spacing_hz": 30e3}
BASELINES = ("smoother", "ls")


def slots(seed):
    """Simulate the slots, each scaled to unit power."""
    h = chanest.simulate(count=SLOTS, subcarriers=SUBCARRIERS, symbols=14, seed=seed, **RADIO).channels
    return h / np.mean(np.abs(h) ** 2, axis=(1, 2, 3), keepdims=True) ** 0.5


def interferers():
    """(name, what it adds to y, the subcarriers that it hits)."""
    neighbour, tones, middle = slots(seed=3), np.arange(SUBCARRIERS), SUBCARRIERS // 2
    sending = neighbour * complex_noise((SLOTS, 1, 14, SUBCARRIERS), 1, 4)
    for name, values, inr_db, is_hit in (
        ("nothing", sending, 0, tones < 0),
        ("a neighbour on half the band, INR 10 dB", sending, 10, tones < middle),
        ("a neighbour on half the band, INR 20 dB", sending, 20, tones < middle),
        ("a DC spur, 30 dB over the noise", complex_noise((SLOTS, 4, 1, 1), 1, 5), 30, tones == middle),
        ("a jammer on 5 subcarriers, INR 30 dB", sending, 30, abs(tones - middle // 2) <= 2),
    ):
        yield name, (NOISE_VARIANCE * 10 ** (inr_db / 10)) ** 0.5 * values * is_hit, is_hit


def interference_rows(models, h, pilots):
    """The table's rows for slots in interference. No estimator is told the noise level."""
    quiet = pilots * h + complex_noise(h.shape, NOISE_VARIANCE, 0)
    undisturbed = models[0].estimate(quiet, pilots=pilots)[:, 0]
    for name, added, is_hit in interferers():
        y = quiet + added
        own = models[0].estimate_in_full(y, pilots=pilots, include="error_variance")
        others = [models[1].estimate(y, pilots=pilots)]
        others += [models[0].estimate(y, pilots=pilots, method=method) for method in BASELINES]
        disturbed_db, quiet_db = (
            nmse_db(each[..., ~is_hit], h[..., ~is_hit]) for each in (own.h[:, 0], undisturbed)
        )
        yield [
            name,
            *(f"{nmse_db(each[:, 0], h):.1f}" for each in (own.h, *others)),
            f"{disturbed_db - quiet_db:.1f}",
            f"{ratio_db(own.error_variance.mean(), np.mean(np.abs(own.h[:, 0] - h) ** 2)):+.1f}",
        ]


def batch_rows(models, h, pilots):
    """Every second slot is of one kind. The figures are those of that half, whichever a batch might spoil."""
    is_watched = (np.arange(SLOTS) % 2 == 0)[:, None, None, None]
    for name, variances, gains_db, options in (
        ("30 dB SNR beside 0 dB, noise unknown", (1e-3, 1), (0, 0), {}),
        ("a gain of −30 dB beside +30 dB, noise unknown", (0.01, 0.01), (-30, 30), {}),
        ("a gain of −30 dB beside 0 dB, snr_db=20", (0.01, 0.01), (-30, 0), {"snr_db": 20}),
    ):
        gains = 10 ** (np.where(is_watched, *gains_db) / 20)
        y = gains * (pilots * h + np.where(is_watched, *variances) ** 0.5 * complex_noise(h.shape, 1, 0))
        estimates = [model.estimate(y, pilots=pilots, **options)[::2] for model in models]
        estimates += [models[0].estimate(y, pilots=pilots, method=each, **options)[::2] for each in BASELINES]
        estimates += [models[0].estimate(y[::2], pilots=pilots, **options)]
        *errors_db, apart_db = (nmse_db(each[:, 0], (gains * h)[::2]) for each in estimates)
        yield [name, *(f"{each:.1f}" for each in errors_db), f"{errors_db[0] - apart_db:.1f}"]


def print_tables():
    training = chanest.simulate(count=TRAINING, subcarriers=SUBCARRIERS, seed=1, **RADIO).channels
    models = chanest.fit(training, array="2x2"), chanest.generic_model(array="2x2")
    case, methods = (
        (models, slots(seed=2), chanest.dmrs(SUBCARRIERS)),
        ["fitted", "generic", "smoother", "LS"],
    )
    print_table(
        "NMSE in dB of slots in interference, at 10 dB SNR",
        ["Added", *methods, "loss on the other subcarriers", "predicted over true error"],
        interference_rows(*case),
    )
    print_table(
        "NMSE in dB of slots in a mixed batch",
        ["Slots", *methods, "loss to a call of their own"],
        batch_rows(*case),
    )
