"""How fast estimates are, through HTTP and in process, beside the peer holding the same mixture."""

import itertools
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from numba import njit

import chanest
from benchmarks.gmm_peer import COMPONENTS, LAYOUT, new_peer, peer_with, umi_channels
from benchmarks.harness import Seconds, median_seconds, medians, print_table, seconds_of
from chanest.estimation.backends.cpu import tiles
from chanest.metrics import complex_noise
from chanest.threads import CORES, parallel_map
from tests.api import Api, npy
from tests.servers import Server

BATCH = 10_000
NOISE_VARIANCE = 0.1
TARGETS = {"full": "≥ 200x, toward 500x", "toeplitz": "", "circulant": "≥ 200x, toward 500x"}
KNOWN_NOISE = {"noise_variance": NOISE_VARIANCE}
ROUNDS, CALLS = 5, 21
"""In each round the peer is called once, and chanest so many times. The median round counts for both."""


def peak_flops():
    """The peak rate of all cores in float32: BLAS on large matrices, or the widest multiply-adds in cache."""
    depth, repeats = 64, 200_000

    @njit(nogil=True)
    def multiply(left, rows, right, out):
        for _ in range(repeats):
            tiles.add_tile(left, rows, 0, right, out, 0)

    def on_one_core(_):
        shapes = (tiles.TILE_ROWS, depth), (depth, tiles.TILE_WIDTH), (tiles.TILE_ROWS, tiles.TILE_WIDTH)
        left, right, out = map(tiles.aligned_zeros, shapes)
        multiply(left, np.arange(tiles.TILE_ROWS), right, out)

    operations = 2 * CORES * repeats * tiles.TILE_ROWS * depth * tiles.TILE_WIDTH
    matrix = np.ones((2048, 2048), np.float32)
    works = (
        (operations, lambda: parallel_map(on_one_core, range(CORES))),
        (2 * len(matrix) ** 3, lambda: matrix @ matrix),
    )
    return max(count / seconds_of(work).wall for count, work in works for _ in range(5))


def useful_flops(model, y):
    """The operations that a vector needs: to score every component, and filter with the likely ones.

    A component is likely above a responsibility of 1e-4.
    """
    size, mixture = LAYOUT.antennas, model.site.mixture
    if mixture.eigenvectors is None:
        return 4 * COMPONENTS * size + 10 * size * np.log2(size)
    shares = model.estimate_in_full(y[:1000], include="responsibilities", **KNOWN_NOISE).responsibilities
    filters = (shares > 1e-4).sum(axis=1).mean()
    if mixture.basis.is_real:
        return COMPONENTS * size * (size + 1) + filters * 4 * size**2
    return 2 * COMPONENTS * size**2 + filters * 8 * size**2


def poster(server, name, y):
    body, headers = npy(y), {"Content-Type": "application/x-npy"}
    url = f"/v1/models/{name}/estimate?noise_variance={NOISE_VARIANCE}"
    return lambda: server.http.post(url, content=body, headers=headers).raise_for_status()


def batch_row(server, covariance, model, y, peak):
    peer, process = peer_with(covariance, model.parameters()), psutil.Process(server.process.pid)
    post, rounds = poster(server, covariance, y), []

    def of_each_call(work):
        """The time of the median call. CPU time is the mean, since the server's clock ticks every 10 ms."""
        work()
        calls = [
            seconds_of(work, lambda: time.process_time() + sum(process.cpu_times()[:2])) for _ in range(CALLS)
        ]
        return Seconds(medians(calls).wall, sum(call.cpu for call in calls) / CALLS)

    for _ in range(ROUNDS):
        of_peer = seconds_of(lambda: peer.estimate(y, NOISE_VARIANCE * np.eye(LAYOUT.antennas)))
        time.sleep(0.3)  # BLAS's threads spin for a while after the peer's last product
        rounds.append(
            (of_peer, of_each_call(post), of_each_call(lambda: model.estimate_in_full(y, **KNOWN_NOISE)))
        )
    of_peer, http, own = map(medians, zip(*rounds, strict=True))
    return [
        covariance,
        *(f"{BATCH / each.wall:,.0f} ({BATCH / each.cpu:,.0f})" for each in (of_peer, http, own)),
        f"{of_peer.wall / http.wall:.0f}x ({of_peer.cpu / http.cpu:.0f}x)",
        TARGETS[covariance],
        f"{useful_flops(model, y) * BATCH / own.wall / peak:.0%}",
    ]


def vector_row(server, covariance, model, y):
    """Some vectors are filtered twice, so the median is over many."""
    vectors, posts = (
        itertools.cycle(y),
        itertools.cycle([poster(server, covariance, each) for each in y[:400]]),
    )
    (own,) = median_seconds([lambda: model.estimate(next(vectors), **KNOWN_NOISE)], 400)
    http, live = median_seconds(
        [lambda: next(posts)(), lambda: server.http.get("/health/live").raise_for_status()], 400
    )
    return [
        covariance,
        *(f"{each.wall * 1e3:.2f}" for each in (own, http, live)),
        f"{http.wall / live.wall:.1f}x",
        "≤ 3x",
    ]


def option_rows(model, h, y):
    rng = np.random.default_rng(0)
    gains, variances = 10 ** rng.uniform(-1.5, 1.5, (BATCH, 1)), 10 ** rng.uniform(-2, 0, (BATCH, 1))
    terminals = (gains * (h + variances**0.5 * complex_noise(h.shape, 1, 0))).astype(np.complex64)
    requests = {
        "one noise variance": (y, KNOWN_NOISE, ""),
        "gains of ±30 dB, SNRs of 0 to 20 dB": (terminals, {"noise_variance": gains**2 * variances}, "≤ 2x"),
        "error_variance": (y, KNOWN_NOISE | {"include": "error_variance"}, "≤ 2x"),
        "unknown noise": (y, {}, ""),
        "every second antenna": (y[:, ::2], KNOWN_NOISE | {"observed": range(0, 64, 2)}, ""),
        "plain-gmm": (y, KNOWN_NOISE | {"method": "plain-gmm"}, ""),
    }
    works = [partial(model.estimate_in_full, batch, **options) for batch, options, _ in requests.values()]
    # One kind after another, or each would push the next one's filters out of the model's cache.
    times = [median_seconds([work], 21)[0] for work in works]
    for (name, (*_, target)), each in zip(requests.items(), times, strict=True):
        ratios = f"{each.wall / times[0].wall:.1f}x ({each.cpu / times[0].cpu:.1f}x)"
        yield name, f"{each.wall * 1e3:.0f} ({each.cpu * 1e3:.0f})", ratios, target


def main():
    train, test = umi_channels()
    new_peer("full")
    h = np.resize(test, (BATCH, LAYOUT.antennas))
    y = h + complex_noise(h.shape, NOISE_VARIANCE, 0)
    models = {}
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        api = Api(server.http)
        api.upload("umi", train, array=str(LAYOUT))
        for covariance in TARGETS:
            api.run(kind="fit", dataset="umi", name=covariance, covariance=covariance, components=COMPONENTS)
            file = Path(folder, f"{covariance}.npz")
            file.write_bytes(server.http.get(f"/v1/models/{covariance}/file").raise_for_status().content)
            models[covariance] = chanest.load_model(file)
        peak = peak_flops()
        print("\nK = N = 64 at 10 dB. Figures in brackets are by CPU time, of client and server together.")
        print_table(
            f"Vectors a second, in batches of {BATCH:,}",
            [
                "covariance",
                "peer, in process",
                "HTTP, npy",
                "in process",
                "HTTP / peer",
                "target",
                f"share of {peak / 1e9:.0f} GFLOP/s",
            ],
            (batch_row(server, covariance, model, y, peak) for covariance, model in models.items()),
        )
        print_table(
            "One vector, median ms",
            ["covariance", "in process", "HTTP, npy", "/health/live", "HTTP / live", "target"],
            (vector_row(server, covariance, model, y) for covariance, model in models.items()),
        )
    for covariance in ("full", "circulant"):
        print_table(
            f"{BATCH:,} vectors in process, {covariance} covariances",
            ["request", "median ms", "time over that of the first row", "target"],
            option_rows(models[covariance], h, y),
        )
