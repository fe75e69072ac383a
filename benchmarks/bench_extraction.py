"""Path extraction: errors beside the Cramér-Rao bound, model errors, and speed beside a textbook SAGE.

Unless a part says otherwise, the sounder has 4 × 8 elements and 128 subcarriers, and SNRs are after
integration. Detection has 15 paths at 28 to 56 dB, two of them half a cell apart, which count as found within
0.5 ns, 1° and 2°. It also has 1,000 snapshots of white noise and 200 of diffuse power.
"""

import time
import tracemalloc
from functools import partial

import numpy as np

import chanest
from benchmarks.harness import print_table, shared_file
from chanest.formats.paths import read_paths
from chanest.paths import error_field
from chanest.simulation.from_paths import PathChannelConfig, channels_from_paths
from chanest.threads import single_threaded_blas
from tests import real_sounders as real
from tests.measuring import TOLERANCES, by_snapshot, shares_on_true_clusters
from tests.sounding import (
    BANDWIDTH_HZ,
    FIELDS,
    Planar,
    directions,
    matched,
    near_field,
    noise,
    phases,
    trial,
)

SOUNDER = Planar()


def bound(count: int = 200) -> None:
    rng, rows = np.random.default_rng(0), []
    first = np.array([200e-9, 0.3, -0.1])
    cases = {
        "three separate paths, 20 dB": ([first, [90e-9, -0.7, 0.3], [410e-9, 0.0, -0.4]], 20),
    }
    for name, apart in (("delay", [2.5e-9, 0, 0]), ("azimuth", [0, 0.135, 0])):
        cases |= {f"half a cell apart in {name}, {db} dB": ([first, first + apart], db) for db in (30, 35)}
    for name, (listed, snr_db) in cases.items():
        paths, over_bound, over_stated = np.array(listed), [], []
        weights = [SOUNDER.weights([snr_db] * len(paths), rng) for _ in range(count)]
        h = np.array([SOUNDER.response(paths, each) for each in weights])
        for found, each in zip(by_snapshot(h + noise(h.shape, rng), **SOUNDER.fields), weights, strict=True):
            if (partners := matched(paths, found, (2e-9, 0.1, 0.2))).min() >= 0:
                errors = np.column_stack([found[field][partners] for field in FIELDS]) - paths
                over_bound.append(errors / SOUNDER.cramer_rao(paths, each))
                over_stated.append(
                    errors / np.column_stack([found[error_field(f)][partners] for f in FIELDS])
                )
        ratios = (np.sqrt(np.mean(np.square(each), axis=(0, 1))) for each in (over_bound, over_stated))
        rows.append(
            [name, f"{len(over_bound) / count:.1%}", *(", ".join(f"{r:.2f}" for r in e) for e in ratios)]
        )
    header = ["Paths", "All found", "RMS error / bound (delay, AoD, EoD)", "RMS error / standard error"]
    print_table("Errors (target: 1.5 times the bound)", header, rows)


def detection(count: int = 200) -> None:
    rng = np.random.default_rng(1)
    truths, h = zip(*(trial(rng) for _ in range(count)), strict=True)
    found = by_snapshot(np.array(h), **SOUNDER.fields)
    hits = sum(np.sum(matched(*pair, TOLERANCES) >= 0) for pair in zip(truths, found, strict=True))
    rows = [
        ["15 paths over 28 dB", f"{hits / (15 * count):.1%}", f"{(sum(map(len, found)) - hits) / count:.3f}"]
    ]
    white = noise((1000, 32, 128), rng)
    decay = np.exp(-np.arange(128) / 20) * 100 + 1
    diffuse = np.fft.fft(white[:count] * np.sqrt(np.roll(decay, 10)))
    for name, h, fields in (
        ("white noise", white, SOUNDER.fields),
        ("white noise, one antenna", white[:, 0], {"bandwidth_hz": BANDWIDTH_HZ}),
        ("diffuse power 20 dB over the noise", diffuse, SOUNDER.fields),
    ):
        rows.append([name, "", f"{chanest.extract_paths(h, **fields).summary['paths_per_snapshot']:.3f}"])
    print_table("Detection (target: 97 % and 1)", ["Snapshots", "Found", "Other paths a snapshot"], rows)


def model_errors(count: int = 30) -> None:
    rng, rows = np.random.default_rng(2), []
    for sounder in (SOUNDER, Planar(1, 8, 64), Planar(8, 32, 64)):
        far_wavelengths = sounder.columns**2 / 2
        azimuths = rng.uniform(-0.8, 0.8, count)
        errors = np.exp(1j * np.radians(5) * rng.normal(size=(count, sounder.rows * sounder.columns)))
        cases = {"5° of phase error": sounder.across(azimuths, 0.1) * errors}
        gains = 10 ** (rng.normal(size=errors.shape) / 20)
        cases["1 dB of gain error and 10° of phase error"] = sounder.across(azimuths, 0.1) * errors**2 * gains
        for part in (1, 3, 10, 20):
            waves = [near_field(sounder, far_wavelengths / part, azimuth) for azimuth in azimuths]
            cases[f"source at 1/{part} of the Fraunhofer distance"] = np.array(waves)
        for name, across in cases.items():
            h = across[:, :, None] * sounder.along([100e-9])
            snrs_db = np.linspace(40, 70, count)[:, None, None]
            h = h + noise(h.shape, rng) * np.sqrt(sounder.entries / 10 ** (snrs_db / 10))
            try:
                found = by_snapshot(h, **sounder.fields)
            except chanest.InvalidInputError:
                rows.append([f"{sounder.rows} × {sounder.columns}", name, "refused", ""])
                continue
            sums_db = [10 * np.log10(np.sum(10 ** (each["power_db"] / 10))) for each in found]
            rows.append(
                [
                    f"{sounder.rows} × {sounder.columns}",
                    name,
                    f"{np.mean(list(map(len, found))):.1f}",
                    f"{max(sums_db):+.1f}",
                ]
            )
    header = ["Array", "One path at 40 to 70 dB", "Paths", "Their summed power over the true, at worst (dB)"]
    print_table("Model errors", header, rows)


def real_sounders(count: int = 30) -> None:
    flaws = {
        "nothing": real.ideal,
        "30 % diffuse power": real.diffuse,
        "50 % diffuse power": partial(real.diffuse, share=0.5),
        "30 %, in 1,500 rays": partial(real.diffuse, rays=1500),
        "diffuse power alone": partial(real.diffuse, share=1),
    } | real.FLAWS

    def cells(scene: real.Scene, h: np.ndarray, fields: dict) -> list[str]:
        try:
            seconds, found = cpu_seconds(lambda: chanest.extract_paths(h, **fields))
        except chanest.InvalidInputError:
            return ["refused", ""]
        result = real.score(scene, found.paths)
        ratio = f"{result.error_ratios.max():.1f}" if result.found > 1 else "–"
        return [f"{result.found:.1f} / {result.false:.1f} / {ratio}", f"{1e3 * seconds / count:.0f}"]

    rows = []
    for name, flaw in flaws.items():
        h, fields = flaw(scene := real.scattered(count, seed=7))
        bare = real.undescribed(h, fields)
        rows.append(
            [name, *cells(scene, h, fields), cells(scene, h, bare)[0] if {*bare} != {*fields} else ""]
        )
    header = ["The sounder has", "Described", "CPU ms a snapshot", "Not described"]
    print_table("Found of 12 / false / error over standard error", header, rows)


class TextbookSage:
    """Fleury's SAGE, which is told the number of paths.

    It starts by successive cancellation, then searches one parameter of one path at a time on a grid, until a
    sweep gains under 0.01 % of the residual. The grids have steps of 0.05 ns and 0.1°.

    With `tabulated`, it searches direction cosines in place of angles, so that every steering vector can come
    from a table that is made once and is not timed.
    """

    def __init__(self, sounder: Planar, tabulated: bool) -> None:
        self._sounder, self._tabulated = sounder, tabulated
        self._delays = sounder.along(np.arange(0, sounder.subcarriers / BANDWIDTH_HZ, 0.05e-9)).conj()
        self._angles = np.radians(np.arange(-90, 90, 0.1))
        self._rows, self._columns = (
            np.exp(-1j * np.pi * np.outer(np.sin(self._angles), np.arange(size)))
            for size in (sounder.rows, sounder.columns)
        )

    def _steer(self, at_delay: np.ndarray, elevation: int) -> tuple[int, np.ndarray]:
        """One search in azimuth and one in elevation: the elevation's index, and the steering vector."""
        if self._tabulated:
            panel = at_delay.reshape(self._sounder.rows, -1)
            column = self._columns[np.abs(self._columns @ (self._rows[elevation] @ panel)).argmax()]
            elevation = np.abs(self._rows @ (panel @ column)).argmax()
            return elevation, np.kron(self._rows[elevation], column).conj()
        vectors = self._sounder.across(self._angles, self._angles[elevation])
        vectors = self._sounder.across(self._angles[np.abs(vectors @ at_delay.conj()).argmax()], self._angles)
        elevation = np.abs(vectors @ at_delay.conj()).argmax()
        return elevation, vectors[elevation]

    def residual_energy(self, h: np.ndarray, paths: int, sweeps: int = 50) -> float:
        residual, parts, last = h.copy(), np.zeros((paths, *h.shape), complex), np.inf
        elevations, across = [len(self._angles) // 2] * paths, [None] * paths
        for sweep in range(sweeps):
            for path in range(paths):
                own = residual + parts[path]
                if sweep:
                    along = self._delays[np.abs(self._delays @ (across[path].conj() @ own)).argmax()]
                else:
                    along = self._delays[np.linalg.norm(self._delays @ own.T, axis=1).argmax()]
                elevations[path], across[path] = self._steer(at_delay := own @ along, elevations[path])
                parts[path] = np.outer(across[path], along.conj()) * np.vdot(across[path], at_delay) / h.size
                residual = own - parts[path]
            previous, last = last, np.vdot(residual, residual).real
            if previous - last < 1e-4 * last:
                break
        return last


def cpu_seconds(work):
    with single_threaded_blas():
        start = time.process_time()
        result = work()
        return time.process_time() - start, result


def speed(count: int = 8) -> None:
    rng = np.random.default_rng(3)
    h = np.array([trial(rng)[1] for _ in range(count)])
    chanest.extract_paths(h[:1], **SOUNDER.fields)
    own_s, found = cpu_seconds(lambda: chanest.extract_paths(h, **SOUNDER.fields))
    left = np.sum(np.abs(h) ** 2, axis=(1, 2)) * (1 - found.snapshots["explained_share"])
    runs = {"chanest": (own_s, left)}
    for name, tabulated in (("textbook SAGE", False), ("the same with tabulated steering vectors", True)):
        peer = TextbookSage(SOUNDER, tabulated)
        runs[name] = cpu_seconds(lambda peer=peer: [peer.residual_energy(each, 15) for each in h])
    rows = [
        [name, f"{1e3 * seconds / count:.1f}", f"{seconds / own_s:.0f}x", f"{np.mean(left) / h[0].size:.2f}"]
        for name, (seconds, left) in runs.items()
    ]
    header = ["", "CPU ms a snapshot", "Over chanest's", "Residual over the noise"]
    print_table("15 paths on 4 × 8 elements and 128 subcarriers (target: 30x)", header, rows)


def paper_size() -> None:
    """256 planar elements, 16 on a cylinder, 512 subcarriers and 100 paths at 25 to 55 dB."""
    rng, sounder, bearings = (
        np.random.default_rng(4),
        Planar(8, 32, 512),
        np.tile(np.arange(8) * np.pi / 4, 2),
    )
    cylinder = np.c_[0.65 * np.cos(bearings), 0.65 * np.sin(bearings), np.repeat([0.25, -0.25], 8)]
    paths = rng.uniform([20e-9, -1, -0.5], [1500e-9, 1, 0.5], (100, 3))
    arrivals = directions(rng.uniform(-np.pi, np.pi, 100), rng.uniform(-0.5, 0.5, 100))
    across = np.exp(2j * np.pi * arrivals @ cylinder.T)[:, :, None] * sounder.across(*paths.T[1:])[:, None]
    weights = np.sqrt(np.logspace(2.5, 5.5, 100) / (16 * sounder.entries)) * phases(100, rng)
    h = across.reshape(100, -1).T * weights @ sounder.along(paths[:, 0])
    h = (h + noise(h.shape, rng)).astype(np.complex64)[None]
    fields = sounder.fields | {"ut_positions_m": cylinder * 299_792_458 / 3.5e9, "carrier_hz": 3.5e9}
    tracemalloc.start()
    seconds, found = cpu_seconds(lambda: chanest.extract_paths(h, **fields))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    row = [
        f"{seconds:.1f}",
        f"{peak_bytes / 2**20:.0f}",
        np.sum(matched(paths, found.paths, TOLERANCES) >= 0),
    ]
    print_table("One snapshot of the paper's size", ["CPU s", "Peak MiB", "Found of 100"], [row])


def round_trip() -> None:
    rng, rows = np.random.default_rng(5), []
    fields = {"bs_rows": 4, "bs_columns": 8, "subcarriers": 256, "bandwidth_hz": BANDWIDTH_HZ}
    for name in ("v2i-ds1-right", "v2i-ds2-front", "v2i-ds7-front", "parking-lot"):
        h = channels_from_paths(read_paths(shared_file(f"routes/{name}.csv")), PathChannelConfig(**fields))
        h = h[:: len(h) // 30]
        levels = np.sqrt(np.mean(np.abs(h) ** 2, axis=(1, 2), keepdims=True))
        found = chanest.extract_paths(h + levels * 10**-1.5 * noise(h.shape, rng), **fields)
        back = channels_from_paths(
            found.paths, PathChannelConfig(**fields, path_gain="keep", delays="absolute")
        )
        shares = 1 - np.mean(np.abs((back - h) / levels) ** 2, axis=(1, 2))
        rows.append(
            [
                name,
                f"{found.summary['paths_per_snapshot']:.1f}",
                f"{shares.mean():.3%}",
                f"{shares.min():.3%}",
            ]
        )
    header = ["Route", "Paths a snapshot", "Power regained", "In the worst snapshot"]
    print_table("Ray-traced paths to channels at 30 dB, to paths, to channels (target: 99 %)", header, rows)


def chain() -> None:
    """Run the example walk of docs/extracting.md, from its responses to its tracks."""
    walk = {"count": 100, "waypoints_m": [[150, -30], [158, -30]], "response_antennas": 128}
    route = chanest.simulate("uma-pedestrian", seed=1, **walk)
    fields = {"geometry": route.geometry, "bandwidth_hz": BANDWIDTH_HZ, "bs_element": "sector"}
    seconds, found = cpu_seconds(lambda: chanest.extract_paths(route.responses, kind="responses", **fields))
    shares = shares_on_true_clusters(chanest.track(found.paths).clusters, route.paths)
    row = [
        f"{seconds:.0f}",
        f"{found.summary['paths_per_snapshot']:.0f}",
        f"{found.summary['explained_share']:.1%}",
        f"{min(shares):.0%}",
    ]
    header = ["CPU s", "Paths a snapshot", "Power explained", "Least of five tracks on its true cluster"]
    print_table("uma-pedestrian, from responses to tracks", header, [row])


def main() -> None:
    for part in (speed, paper_size, bound, detection, model_errors, real_sounders, chain, round_trip):
        part()


if __name__ == "__main__":
    main()
