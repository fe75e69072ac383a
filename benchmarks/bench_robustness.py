"""The default estimate on what a real receiver sees: other gains, timings, phases, places and pilots.

`python -m benchmarks.bench_robustness wideband_umi cnn` runs the named sites only, and `disturbed` the
slots in interference and in mixed batches.

Each site is tried at −10 to 40 dB SNR, with gains of ±30 dB, timing offsets up to a sixth of the pilots'
alias period, phase noise between antennas, other sites, combs, half the antennas or band, and batches of 1,
100 and 10,000. Each figure is the worst such cell, and `tests/robustness.py` holds the aims. With one sample
at a time, 40 samples decide the figure. With half the band, the rest is extrapolated.
"""

import sys

import numpy as np

import chanest
from benchmarks import disturbed_slots
from benchmarks.harness import MissingReferenceError, print_table, shared_file
from chanest.geometry import steering
from chanest.metrics import complex_noise, nmse_db
from chanest.simulation.presets import PRESETS
from chanest.simulation.simulator import simulate_channels
from tests.robustness import TARGETS_DB, Site, cells, worst_cells

UMI = PRESETS["umi-4x16"]
MACROCELL = {"scenario": "UMa", "bs_height_m": 25, "max_distance_m": 100}
SPEEDS = {"speed_mps": 1, "max_speed_mps": 30}
BATCHES = (1, 100, 10_000)
NARROW_SECTOR = {"sector_deg": 6}


def simulated(name, config, training, elsewhere, **settings):
    """`elsewhere` names the changes to `config` that make other sites."""
    test = 1000 if config.subcarriers == 1 else 300
    channels = simulate_channels(config.replace(count=training + test), seed=1)
    others = {
        other: simulate_channels(config.replace(count=test, **fields), seed=2)
        for other, fields in elsewhere.items()
    }
    model = chanest.fit(channels[:training], array=str(config.layout), **settings)
    return Site(name, model, channels[training:], others)


def umi():
    return simulated("UMi, 64 antennas", UMI, 20_000, {"macrocell": MACROCELL}, components=64)


def cnn():
    return simulated("UMi, CNN", UMI, 20_000, {"macrocell": MACROCELL}, estimator="cnn")


def sector():
    """Terminals in sight within 6°. Turning the array by 9° is a phase ramp over its columns."""
    config = UMI.replace(line_of_sight="los", **NARROW_SECTOR)
    site = simulated("6° sector", config, 3000, {"whole sector": {"sector_deg": 120}})
    columns = config.layout.coordinates[:, 2] * config.geometry.column_spacing_wavelengths
    site.elsewhere["9° aside"] = site.channels * steering(columns, [np.sin(np.radians(9))]).astype(
        np.complex64
    )
    return site


def small_array():
    config = UMI.replace(bs_rows=2, bs_columns=2, **NARROW_SECTOR)
    return simulated("4 antennas", config, 3000, {"whole sector": {"sector_deg": 120}})


def wideband_umi():
    config = UMI.replace(subcarriers=50, subcarrier_spacing_hz=180e3)
    return simulated("UMi, 64 x 50", config, 2000, {"macrocell": MACROCELL})


def wideband_nr():
    config = UMI.replace(bs_rows=2, bs_columns=4, subcarriers=96, subcarrier_spacing_hz=15e3)
    return simulated("UMi, 8 x 96 of 15 kHz", config, 1200, {"macrocell": MACROCELL})


def slots():
    config = UMI.replace(
        bs_rows=2, bs_columns=4, subcarriers=48, subcarrier_spacing_hz=30e3, symbols=14, **SPEEDS
    )
    return simulated("UMi, slots of 8 x 14 x 48", config, 1200, {"macrocell": MACROCELL})


def wifi_captures():
    """Two links in different places, each (packet, antenna, subcarrier): 3 x 30 and 6 x 56."""
    intel = np.load(shared_file("wifi-measured/csi.npy")).reshape(-1, 30, 3).mT
    atheros = np.load(shared_file("wifi-measured/mimo.npy")).reshape(-1, 56, 6).mT
    return intel, atheros


def measured(name, packets, elsewhere, **fields):
    """The first four fifths are fitted, and the rest is the test."""
    first, rest = np.split(np.ascontiguousarray(packets), [len(packets) * 4 // 5])
    model = chanest.fit(first, axes="sample,antenna,subcarrier" if packets.ndim == 3 else None)
    return Site(name, model, rest, {"another place": elsewhere}, is_measured=True, **fields)


def atheros_as_intel():
    """The second link on one transmit antenna, and on about the subcarriers of the first."""
    return wifi_captures()[1][:, ::2][:, :, np.linspace(0, 55, 30).round().astype(int)]


def wifi_vector():
    vectors = (packets.mT.reshape(-1, 90) for packets in (wifi_captures()[0], atheros_as_intel()))
    return measured("Wi-Fi, one vector of 90", *vectors, radio_chains=3)


def wifi():
    return measured("Wi-Fi, 3 x 30", wifi_captures()[0], atheros_as_intel())


def wifi_mimo():
    """No other capture has this shape. The link's mirror image, with its antennas shuffled, stands in."""
    packets = wifi_captures()[1]
    return measured("Wi-Fi, 6 x 56", packets, packets[:, [4, 2, 5, 0, 3, 1], ::-1].conj())


SITES = {
    make.__name__: make
    for make in (
        umi,
        cnn,
        sector,
        small_array,
        wifi_vector,
        wideband_umi,
        wideband_nr,
        slots,
        wifi,
        wifi_mimo,
    )
}


def runs(site):
    """Every cell. The largest and the smallest batches take a thinner grid."""
    samples = 500 if site.channels.ndim == 2 else 200
    thin = {"snrs_db": (0, 20, 40), "gains_db": (30,)}
    yield from cells(site, "given", 100, samples)
    yield from cells(site, "unknown", 100, samples, gains_db=(-30, 30))
    for noise in ("given", "unknown"):
        yield from cells(site, noise, 1, 40, **thin)
        if site.channels.ndim == 2:
            yield from cells(site, noise, 10_000, 10_000, **thin)


def path_loss_left_in():
    """The same channels with and without path loss, in training and in the test. Each terminal has 10 dB."""
    channels = simulate_channels(UMI.replace(count=22_000), seed=1)
    y = channels[20_000:] + complex_noise((2000, 64), 0.1, 0)
    for spread_db in (0, 10, 20, 60):
        gains = 10 ** np.random.default_rng(0).uniform(-spread_db / 20, 0, (len(channels), 1))
        model = chanest.fit(gains[:20_000] * channels[:20_000], array="4x16", components=64)
        h = model.estimate(gains[20_000:] * y, noise_variance=0.1 * gains[20_000:] ** 2)
        yield spread_db, f"{nmse_db(h / gains[20_000:], channels[20_000:]):.2f}"


def worst_of(found, noise, batches):
    return worst_cells([cell for cell in found if cell.noise == noise and cell.batch in batches])


def summary_row(found, noise, batches, measures):
    worst = worst_of(found, noise, batches)
    return [f"{round(worst[measure][0], 1) + 0:.1f}" if measure in worst else "" for measure in measures]


def main(names=()):
    if not names or "disturbed" in names:
        disturbed_slots.print_tables()
    by_site = {}
    for name in [name for name in names if name != "disturbed"] if names else SITES:
        try:
            site = SITES[name]()
        except MissingReferenceError as missing:
            print(f"\nSkipped {name}: {missing}.")
            continue
        by_site[site.name] = found = list(runs(site))
        rows = [
            [noise, ", ".join(map(str, batches)), measure, f"{value:.2f}", cell, cell.batch]
            for noise, batches in (("given", BATCHES), ("unknown", BATCHES[1:]), ("unknown", BATCHES[:1]))
            for measure, (value, cell) in worst_of(found, noise, batches).items()
        ]
        print_table(f"Worst cells: {site.name}", ["noise", "batches", "measure", "dB", "cell", "batch"], rows)
    if not by_site:
        return
    given, unknown = (
        [*TARGETS_DB[noise], "behind LMMSE", "behind the smoother"] for noise in ("given", "unknown")
    )
    print_table(
        "Worst cells with the noise given, in dB",
        ["Site", *given],
        [[name, *summary_row(found, "given", BATCHES, given)] for name, found in by_site.items()],
    )
    rows = [
        [
            name,
            *summary_row(found, "unknown", BATCHES[1:], unknown),
            *summary_row(found, "unknown", [1], unknown[:1]),
        ]
        for name, found in by_site.items()
    ]
    print_table(
        "Worst cells with the noise unknown, in dB", ["Site", *unknown, "one sample: behind LS"], rows
    )
    if not names:
        print_table("Path loss left in", ["Spread in dB", "NMSE in dB"], path_loss_left_in())


if __name__ == "__main__":
    main(sys.argv[1:])
