"""What small, costly requests take of a real server, and the estimates of cost beside measurements."""

import contextlib
import tempfile
import threading
import time
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import httpx
import numpy as np
import psutil

import chanest
from benchmarks.harness import print_table, seconds_of
from chanest.estimation.cost import answer_cost
from chanest.estimation.model import Model
from chanest.metrics import complex_noise
from tests.api import plane_waves
from tests.costly import JSON, add_models, costly_requests
from tests.in_process import in_process_api
from tests.servers import Server

SLOTS = [
    (1, 1, 4, 1, None, None),
    (100, 4, 4, 1, 10, None),
    (100, 4, 4, 2, 10, "16qam"),
    (20, 4, 24, 2, None, None),
    (20, 4, 24, 2, 20, None),
    (20, 4, 24, 2, 20, "16qam"),
    (1, 1, 273, 1, 10, "16qam"),
    (1, 4, 273, 4, None, None),
    (1, 4, 273, 4, 10, "16qam"),
    (4, 16, 52, 4, 10, None),
    (4, 16, 52, 4, None, "16qam"),
    (4, 64, 4, 4, 10, "16qam"),
    (1, 64, 273, 4, None, None),
    (1, 64, 273, 4, 10, None),
    (1, 64, 273, 4, 10, "16qam"),
]
"""Slots, antennas, resource blocks, layers, a neighbour's INR in dB, and the modulation that is stated."""


@contextlib.contextmanager
def watched(server: Server) -> Iterator[dict[str, float]]:
    """The server's peak memory, and the slowest answer of /health/live."""
    worst, stop = {"bytes": 0.0, "live": 0.0}, threading.Event()
    Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")  # resets the peak

    def ask() -> None:
        with httpx.Client(base_url=server.url, trust_env=False, timeout=60) as http:
            while not stop.wait(0.02):
                worst["live"] = max(worst["live"], http.get("/health/live").elapsed.total_seconds())

    thread = threading.Thread(target=ask)
    thread.start()
    try:
        yield worst
    finally:
        stop.set()
        thread.join()
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    worst["bytes"] = 1024 * int(status.partition("VmHWM:")[2].split()[0])


def on_a_server(folder: Path) -> Iterator[list[object]]:
    with in_process_api(folder) as api:
        add_models(api)
    requests = costly_requests() | {
        "as many empty JSON lists as are allowed": (
            "site/estimate",
            b'{"y": [' + b"[]," * 1_670_000 + b"[]]}",
            JSON,
        ),
        "as many JSON numbers as are allowed": (
            "site/estimate",
            b'{"y": [' + b"0.12345," * 8_380_000 + b"0]}",
            JSON,
        ),
        "circulant, /spectra": ("circulant/spectra", None, {}),
        "circulant, /parameters": ("circulant/parameters", None, {}),
    }
    requests = {name: (f"/v1/models/{route}", *rest) for name, (route, *rest) in requests.items()}
    lists = {"file": ("paths.json", b"[" + b"[]," * 5_000_000 + b"[]]")}
    upload = httpx.Request("POST", "/v1/datasets", files=lists, data={"name": "lists", "kind": "paths"})
    form = {"Content-Type": upload.headers["Content-Type"]}
    requests["an upload of 15 MB of empty JSON lists"] = "/v1/datasets", upload.read(), form
    with Server(folder, "--no-worker") as server:
        yield ["none", "", "", "", f"{psutil.Process(server.process.pid).memory_info().rss / 1e6:,.0f}", ""]
        for name, (route, body, headers) in requests.items():
            started = time.perf_counter()
            method = "POST" if body else "GET"
            with (
                watched(server) as worst,
                server.http.stream(method, route, content=body, headers=headers) as answer,
            ):
                size = sum(map(len, answer.iter_raw()))
            seconds, megabytes = time.perf_counter() - started, worst["bytes"] / 1e6
            yield [
                name,
                answer.status_code,
                f"{size:,}",
                f"{seconds:.1f}",
                f"{megabytes:,.0f}",
                f"{worst['live']:.2f}",
            ]


def estimates() -> Iterator[list[object]]:
    rng = np.random.default_rng(0)

    def noise(*shape: int) -> np.ndarray:
        return rng.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0]

    narrow = chanest.fit(plane_waves(4000, 64), components=32, zero_mean=True, max_iterations=3)
    band = plane_waves(300, 8)[:, :, None] * plane_waves(300, 96, seed=1)[:, None]
    wide = chanest.fit(band, components=4, max_iterations=3)
    roots, comb = noise(32, 64, 128), np.arange(0, 96, 2)
    layer_of = rng.integers(0, 4, (32, 96))
    cases = {
        "50,000 vectors": (narrow, noise(50_000, 64), {"snr_db": 0}),
        "the same, noise unknown": (narrow, plane_waves(50_000, 64) + 0.1 * noise(50_000, 64), {}),
        "OMP, 2,000 vectors of noise": (narrow, noise(2000, 64), {"snr_db": 60, "method": "omp"}),
        "a matrix of 40,000 x 64": (
            narrow,
            noise(40_000),
            {"snr_db": 0, "observation_matrix": noise(40_000, 64)},
        ),
        "32 noise covariances": (narrow, noise(32, 64), {"noise_covariance": roots @ roots.conj().mT}),
        "1,000 links of 8 x 96": (wide, noise(1000, 8, 96), {"snr_db": 0}),
        "64 noise profiles": (wide, noise(64, 8, 96), {"noise_variance": 1 + rng.random((64, 96))}),
        "2 slots of 1,024 symbols, 256 observed": (
            wide,
            noise(2, 8, 256, 48),
            {"snr_db": 0, "observed_symbols": np.arange(0, 1024, 4), "observed_subcarriers": comb},
        ),
        "100 slots of 4 layers with NR's pilots": (
            wide,
            noise(100, 8, 14, 96),
            {"snr_db": 0, "pilots": chanest.dmrs(96, ports=range(4))},
        ),
        "4 layers scattered over 32 symbols": (
            wide,
            noise(2, 8, 32, 96),
            {"snr_db": 0, "pilots": (layer_of == np.arange(4)[:, None, None]).astype(complex)},
        ),
    }
    for name, case in cases.items():
        yield [name, *estimated_and_measured(*case)]


def slot_estimates() -> Iterator[list[object]]:
    """With the generic model, in noise that is not stated. A neighbour sends on half the band."""
    for slots, antennas, blocks, layers, inr_db, modulation in SLOTS:
        band = {"subcarriers": 12 * blocks, "subcarrier_spacing_hz": 30e3, "symbols": 14, "speed_mps": 10}
        h = chanest.simulate(count=layers + 1, bs_rows=1, bs_columns=antennas, seed=1, **band).channels
        pilots = chanest.dmrs(12 * blocks, ports=range(layers))
        qpsk = np.exp(0.25j * np.pi * np.random.default_rng(0).choice([1, 3, 5, 7], (2, *h[:, 0].shape)))
        sent = (2 * qpsk[0] + qpsk[1]) / 5**0.5  # 16-QAM
        sent[1:] = np.where(pilots.any(axis=(0, 2))[:, None], pilots, sent[1:])
        sent[0] *= 0 if inr_db is None else 10 ** (inr_db / 20 - 1) * (np.arange(12 * blocks) < 6 * blocks)
        y = np.einsum("ltf,latf->atf", sent, h) + complex_noise((slots, *h.shape[1:]), 0.01, 0)
        options = {"pilots": pilots, "modulation": modulation}
        figures = estimated_and_measured(chanest.generic_model(antennas=antennas), y.astype("c8"), options)
        yield [slots, antennas, blocks, layers, "" if inr_db is None else inr_db, modulation or "", *figures]


def estimated_and_measured(model: Model, y: np.ndarray, options: dict) -> list[str]:
    """Megabytes, then seconds, each with nothing prepared. Tracing the memory would slow the timed call."""
    model.warm()
    request, method = model.read(y, options), options.get("method")
    cost = answer_cost(model, request, method)
    tracemalloc.start()
    Model(model.site).answer(request, method)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    seconds = seconds_of(lambda: Model(model.site).answer(request, method)).cpu
    return [f"{cost.memory_bytes / 1e6:,.0f}", f"{peak / 1e6:,.0f}", f"{cost.seconds:.2f}", f"{seconds:.2f}"]


def main() -> None:
    if psutil.LINUX:
        with tempfile.TemporaryDirectory() as folder:
            header = [
                "Request",
                "Status",
                "Answer, bytes",
                "Seconds",
                "Server's peak, MB",
                "Slowest /health/live, s",
            ]
            print_table("Costly requests", header, on_a_server(Path(folder)))
    figures = ["Estimated MB", "Measured MB", "Estimated core seconds", "Measured"]
    print_table("Estimates of cost", ["Request", *figures], estimates())
    header = ["Slots", "Antennas", "PRBs", "Layers", "INR, dB", "Modulation", *figures]
    print_table("Estimates of cost for slots", header, slot_estimates())
