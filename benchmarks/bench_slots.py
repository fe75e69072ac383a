"""Whole slots inside Sionna: the task of Sionna Bench, an NR PUSCH, prediction, and what a link costs.

`python -m benchmarks.bench_slots pusch prediction` runs the named parts only.

Sionna Bench's task is rebuilt with Sionna 2.2: four terminals at 3 km/h, 16 antennas, 624 subcarriers and two
pilot symbols. One model, fitted to 2,000 snapshots, serves all speeds. The PUSCH has four DMRS ports, 4
resource blocks, 8 dual-polarised antennas and speeds of 1 to 30 m/s.
"""

import multiprocessing
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
from scipy.special import j0

import chanest
from benchmarks.harness import print_table
from chanest.metrics import complex_noise, energy, nmse_db, ratio_db

EBN0S_DB = (-10, 0, 10)
PUBLISHED_DB = {
    "LS, nearest neighbour": (-1.14, -11.01, -19.82),
    "Sionna's LMMSE": (-14.84, -21.65, -29.08),
    "GMM over frequency": (-15.09, -23.50, -31.87),
    "RKHS": (-18.70, -26.60, -33.60),
}
"""From NVIDIA's leaderboard, github.com/NVlabs/sionna-bench, data of 2026-11-11."""
SLOTS, FAST_SLOTS, RECEIVED_SLOTS, BATCH = 100, 40, 400, 10


def measure(task, responses, no, estimators, decodes=True):
    """For each of `estimators` and for "perfect": NMSE in dB, predicted over true error in dB, and BLER."""
    import torch

    sums = {name: np.zeros(3) for name in (*estimators, "perfect")}
    for h in responses.split(BATCH):
        bits, y = task.send(h, torch.tensor(no))
        for name, total in sums.items():
            h_hat, err_var = (
                (h, torch.zeros(1)) if name == "perfect" else estimators[name](y, torch.tensor(no))
            )
            errors = task.block_errors(bits, y, h_hat, err_var, torch.tensor(no)).sum() if decodes else np.nan
            total += energy((h_hat - h).numpy()), float(err_var.double().mean()) * h.numel(), float(errors)
    signal, blocks = energy(responses.numpy()), len(responses) * responses.shape[3]
    return {
        name: (ratio_db(error, signal), ratio_db(predicted, error), block_errors / blocks)
        for name, (error, predicted, block_errors) in sums.items()
    }


def true_covariances(responses):
    """Over time, frequency and space, each with the channels' own power, as Sionna's LMMSE takes them."""
    import torch

    rows = (responses.movedim(axis, 0).flatten(1) for axis in (5, 6, 2))
    return [
        (each.to(torch.complex128) @ each.to(torch.complex128).mH / each.shape[1]).to(torch.complex64)
        for each in rows
    ]


@cache
def leaderboard_task():
    """With 2,000 snapshots to learn from. No training slot tells a model of time."""
    from benchmarks.sionna_tasks import Leaderboard
    from chanest import sionna

    task = Leaderboard()
    snapshots = np.concatenate(
        [task.responses(50, (0.0, 0.0), seed)[..., :1, :].numpy().copy() for seed in range(100, 110)]
    )
    return task, snapshots, sionna.fit(snapshots, **task.layout)


def learned_from_slots(snapshots, geometry):
    """From NR's DMRS on 12 to 52 resource blocks, at SNRs of −5 to 20 dB, which the fit is not told."""
    rng, h = np.random.default_rng(0), np.moveaxis(snapshots[:, 0, :, :, 0], 1, 2)
    h = h.reshape(-1, *h.shape[2:])[:RECEIVED_SLOTS]
    widths = rng.integers(12, 53, (len(h), 1))
    blocks = np.arange(624) // 12 - rng.integers(53 - widths)
    pilots = (chanest.dmrs(624) * ((blocks >= 0) & (blocks < widths))[:, None, None]).astype(np.complex64)
    amplitudes = 10 ** (-rng.uniform(-5, 20, (len(h), 1, 1, 1)).astype(np.float32) / 20)
    y = h * pilots + amplitudes * complex_noise((len(h), 16, 14, 624), 1, 1)
    return chanest.fit(y, pilots=pilots, **geometry)


def leaderboard():
    from sionna.phy.ofdm import LSChannelEstimator

    from chanest.sionna import ChannelEstimator

    task, snapshots, fitted = leaderboard_task()
    geometry = task.layout | {"antenna_order": "column-major"}
    of_site = {
        "fitted to 2,000 clean channels": ChannelEstimator(task.grid, fitted),
        "the same, with `modulation`": ChannelEstimator(task.grid, fitted, "16qam"),
    }
    estimators = {
        "LS, nearest neighbour": LSChannelEstimator(task.grid, "nn"),
        "the generic model": ChannelEstimator(task.grid, chanest.generic_model(**geometry)),
        f"learned from {RECEIVED_SLOTS} received slots": ChannelEstimator(
            task.grid, learned_from_slots(snapshots, geometry)
        ),
    }
    rows = [[f"{name} (quoted)", 3, *values] for name, values in PUBLISHED_DB.items()]
    for speed_km_h, slots, chosen in (
        (3, SLOTS, estimators | of_site),
        (30, FAST_SLOTS, of_site),
        (120, FAST_SLOTS, of_site),
    ):
        h = task.responses(slots, (speed_km_h / 3.6,) * 2, seed=speed_km_h)
        found = [measure(task, h, task.noise_variance(each), chosen, decodes=False) for each in EBN0S_DB]
        rows += [
            [name, speed_km_h, *(f"{each[name][0]:.2f} ({each[name][1]:+.1f})" for each in found)]
            for name in chosen
        ]
    print_table(
        "NMSE in dB on Sionna Bench's task", ["Estimator", "km/h", *(f"{each} dB" for each in EBN0S_DB)], rows
    )


def cost():
    import torch
    from sionna.phy.ofdm import LMMSEChannelEstimator

    from chanest.sionna import ChannelEstimator

    task, _, fitted = leaderboard_task()
    own = ChannelEstimator(task.grid, fitted)
    h, no = task.responses(20, (1.0, 1.0), seed=4), torch.tensor(0.5)
    y, rows = task.send(h, no)[1], []
    lmmse = LMMSEChannelEstimator(task.grid, *true_covariances(h), order="t-f-s")
    own(y, no)
    for name, estimator, slots in (("Sionna's LMMSE", lmmse, 1), ("chanest", own, 20), ("chanest", own, 1)):
        start = time.perf_counter()
        estimator(y[:slots], no)
        rows.append([name, slots, (time.perf_counter() - start) / (4 * slots)])
    rows = [
        [name, slots, f"{1e3 * seconds:,.1f}", f"{rows[0][2] / seconds:,.0f}x"]
        for name, slots, seconds in rows
    ]
    print_table("A link of that task, with its error variance", ["", "slots a call", "ms", "as fast"], rows)


def pusch():
    from sionna.phy.nr import PUSCHLMMSEChannelEstimator

    from benchmarks.sionna_tasks import Pusch
    from chanest.sionna import ChannelEstimator

    task, rows = Pusch(), []
    h, others = (task.responses(slots, task.SPEEDS_M_S, seed) for slots, seed in ((100, 2), (500, 3)))
    own = ChannelEstimator(task.grid, task.fit(2000, task.SPEEDS_M_S))
    for name, offsets in (("on time", (0, 0)), ("1 µs early, 200 Hz off", (1e-6, 200))):
        covariances = true_covariances(task.offset(others, *offsets))
        lmmse = PUSCHLMMSEChannelEstimator(task.grid, 1, 1, 2, *covariances, order="t-f-s")
        for snr_db in (0, 10, 20):
            found = measure(
                task, task.offset(h, *offsets), 10 ** (-snr_db / 10), {"own": own, "lmmse": lmmse}
            )
            figures = f"{found['own'][0]:.2f}", f"{found['lmmse'][0]:.2f}", f"{found['own'][1]:+.1f}"
            rows.append([name, snr_db, *figures, *(f"{each[2]:.3f}" for each in found.values())])
    header = ["", "SNR, dB", "NMSE", "LMMSE's NMSE", "predicted over true", "BLER", "LMMSE's BLER"]
    header += ["BLER with the true channel"]
    print_table("NR PUSCH, beside Sionna's LMMSE given each case's true covariances", header, rows)


def prediction():
    from benchmarks.sionna_tasks import Soundings
    from chanest import sionna

    task = Soundings()
    model = sionna.fit(task.responses(300, (0.0, 0.0), seed=3)[..., :1, :], **task.layout)
    h = task.responses(100, (task.SPEED_M_S,) * 2, seed=2)[:, 0, :, :, 0].movedim(1, 2).flatten(0, 1).numpy()
    variance = energy(h) / h.size / 100
    y = h[:, :, :8] + complex_noise(h[:, :, :8].shape, variance, 0)
    own = model.estimate_in_full(y, noise_variance=variance, symbols=10, include="error_variance")
    jakes = j0(
        2
        * np.pi
        * task.SPEED_M_S
        * 2.6e9
        / 299_792_458
        * task.INTERVAL_S
        * np.subtract.outer(range(10), range(8))
    )
    wiener = jakes @ np.linalg.inv(jakes[:8] + np.eye(8) / 100) @ y
    estimates = {
        "hold the last": y[:, :, [7] * 10],
        "Wiener, Jakes at the true speed": wiener,
        "chanest": own.h,
    }
    rows = [
        [name, *(f"{nmse_db(each[:, :, t], h[:, :, t]):.1f}" for t in (8, 9))]
        for name, each in estimates.items()
    ]
    rows += [
        [
            "the error that chanest expects",
            *(f"{ratio_db(own.error_variance[:, :, t].mean(), 100 * variance):.1f}" for t in (8, 9)),
        ]
    ]
    print_table(
        "Prediction from eight soundings at 20 dB and 30 km/h",
        ["NMSE in dB", "2.5 ms ahead", "5 ms ahead"],
        rows,
    )


def _estimate_large_slot(folder):
    model, (y, pilots) = chanest.load_model(folder / "model"), np.load(folder / "grid.npz").values()
    seconds = []
    for _ in range(2):
        start, h = time.perf_counter(), None
        h = model.estimate_in_full(y, pilots=pilots, noise_variance=0.1, include="error_variance").h
        seconds.append(time.perf_counter() - start)
    # The peak of this program alone: the usual counter would start from that of the process that spawned it.
    peak = next(
        line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM")
    )
    return seconds, int(peak.split()[1]) * 1024, nmse_db(h, np.load(folder / "h.npy"))


def large():
    band = {"subcarriers": 3276, "subcarrier_spacing_hz": 30e3}
    model = chanest.fit(chanest.simulate(count=100, seed=1, **band).channels, array="4x16", components=8)
    h = chanest.simulate(count=4, symbols=14, seed=2, **band).channels
    pilots = chanest.dmrs(3276, ports=range(4))
    y = np.einsum("ltf,latf->atf", pilots, h).astype(np.complex64) + complex_noise(h.shape[1:], 0.1, 0)
    with (
        tempfile.TemporaryDirectory() as name,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
    ):
        folder = Path(name)
        model.save(folder / "model")
        np.savez(folder / "grid.npz", y, pilots)
        np.save(folder / "h.npy", h)
        (first, second), peak_bytes, error_db = pool.submit(_estimate_large_slot, folder).result()
    rows = [[f"{first:.1f}", f"{second:.1f}", f"{peak_bytes / 1e9:.2f}", f"{error_db:.1f}"]]
    print_table(
        "One slot of 64 antennas, 3,276 subcarriers and 4 layers",
        ["first call, s", "next, s", "peak GB", "NMSE at 10 dB"],
        rows,
    )


PARTS = {part.__name__: part for part in (leaderboard, cost, pusch, prediction, large)}


def main(names=()):
    for name in names or PARTS:
        PARTS[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
