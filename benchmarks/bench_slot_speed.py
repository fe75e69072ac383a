"""How long slots take, beside the smoother in the same run, and through each interface.

One terminal in an urban microcell sends DMRS on two symbols at 30 kHz, and 16-QAM on the others, to 4
antennas at 10 dB SNR. The generic model gives the error variance too. The time grows with a link's delay
spread, so the first table has the mean over eight terminals, or batches of them, of the median call.
"""

import io
import json
import subprocess
import sys
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import chanest
from benchmarks.harness import median_seconds, median_wall, print_table, seconds_of
from chanest.estimation.receiver.symbols import constellation
from chanest.metrics import complex_noise
from tests.servers import Server

CALLS = ((1, 4), (1, 52), (1, 273), (256, 4), (32, 52), (8, 273))
"""Slots, and their resource blocks."""
DRAWS, NOISE_VARIANCE = 8, 0.1
RADIO = {"bs_rows": 1, "bs_columns": 4, "subcarrier_spacing_hz": 30e3, "symbols": 14}


def received(slots, blocks, seed, pilots=None):
    """(slot, antenna, symbol, subcarrier), without noise."""
    h = chanest.simulate(count=slots, subcarriers=12 * blocks, seed=seed, **RADIO).channels
    h /= np.mean(abs(h) ** 2, axis=(1, 2, 3), keepdims=True) ** 0.5
    sent = np.random.default_rng(seed).choice(constellation("16qam"), h[:, :1].shape)
    sent = sent if pilots is None else np.where(pilots.any(axis=2, keepdims=True), pilots, sent)
    return (h * sent).astype(np.complex64)


def noisy(slots, blocks, seed, pilots):
    y = received(slots, blocks, seed, pilots)
    return y + complex_noise(y.shape, NOISE_VARIANCE, seed)


def option_times(slots, blocks, seed):
    """CPU seconds of the plain call, of each other kind, and of the first call with this allocation."""
    model, pilots = chanest.generic_model(antennas=4), chanest.dmrs(12 * blocks)
    y = noisy(slots, blocks, seed, pilots)
    interfered = y + received(slots, blocks, seed + DRAWS) * (np.arange(12 * blocks) < 6 * blocks)
    call = partial(model.estimate_in_full, pilots=pilots, include="error_variance")
    rng, stated = np.random.default_rng(0), {"noise_variance": NOISE_VARIANCE}
    model.warm()
    first = seconds_of(partial(call, y, **stated)).cpu
    works = [
        partial(call, y, **stated),
        partial(model.estimate, y, pilots=pilots, method="smoother"),
        partial(call, y),
        lambda: call(y, noise_variance=NOISE_VARIANCE * rng.uniform(1, 1.2, (slots, 12 * blocks))),
        partial(call, interfered),
        partial(call, y, modulation="16qam", **stated),
    ]
    return [*(each.cpu for each in median_seconds(works, 3)), first]


def option_rows():
    for slots, blocks in CALLS:
        plain, *others = np.mean([option_times(slots, blocks, seed) for seed in range(DRAWS)], axis=0)
        yield [slots, blocks, f"{1e3 * plain / slots:.2f}", *(f"{each / plain:.1f}x" for each in others)]


def in_sionna(y, blocks):
    import torch
    from sionna.phy.nr import PUSCHConfig, PUSCHTransmitter

    from chanest.sionna import ChannelEstimator

    user = PUSCHConfig()
    user.carrier.n_size_grid, user.carrier.subcarrier_spacing, user.dmrs.additional_position = blocks, 30, 1
    grid = PUSCHTransmitter(user).resource_grid
    pilots = user.dmrs_grid[0].T[None]
    return partial(ChannelEstimator(grid), torch.as_tensor(y(pilots))[:, None], NOISE_VARIANCE)


def interface_rows(server, folder):
    model = chanest.generic_model(antennas=4)
    chanest.Client(server.url).upload_model("generic", model)

    def post(route, **request):
        return lambda: server.http.post(route, **request).raise_for_status()

    def tensor(name, values):
        parts = np.stack([values.real, values.imag], axis=-1)
        return {"name": name, "datatype": "FP32", "shape": parts.shape, "data": parts.ravel().tolist()}

    for slots, blocks in ((1, 4), (1, 273), (32, 52)):
        pilots, options = (
            chanest.dmrs(12 * blocks),
            {"noise_variance": NOISE_VARIANCE, "include": "error_variance"},
        )
        arrays = {"y": noisy(slots, blocks, 0, pilots), "pilots": pilots}
        np.savez(body := io.BytesIO(), **arrays)
        (folder / "slots.npz").write_bytes(body.getvalue())
        document = json.dumps({"inputs": [tensor(*each) for each in arrays.items()], "parameters": options})
        arguments = "estimate slots.npz h.npz --include error_variance --force"
        command = [Path(sys.executable).with_name("chanest"), *arguments.split()]
        works = [
            partial(model.estimate_in_full, **arrays, **options),
            post(
                "/v1/estimate",
                content=body.getvalue(),
                params=options,
                headers={"Content-Type": "application/x-npz"},
            ),
            post("/v2/models/generic/infer", content=document),
            partial(subprocess.run, command, cwd=folder, check=True, capture_output=True),
        ]
        if find_spec("sionna"):
            works.append(in_sionna(partial(noisy, slots, blocks, 0), blocks))
        yield [slots, blocks, *(f"{1e3 * median_wall(work, 7):,.1f}" for work in works)]


def main():
    header = ["Slots", "PRBs", "CPU ms a slot", "smoother", "noise unknown", "a new noise profile"]
    header += ["a neighbour", "modulation", "first call"]
    print_table("Slots in Python, and the time of other calls over that", header, option_rows())
    with tempfile.TemporaryDirectory() as name, Server(Path(name, "data"), "--no-worker") as server:
        header = ["Slots", "PRBs", "Python", "/v1, npz", "/v2, JSON", "the command"]
        header += ["the Sionna block"] if find_spec("sionna") else []
        print_table("Slots through each interface, in ms a call", header, interface_rows(server, Path(name)))
