"""Does a model learn its site? Train on generic channels and on a site's, and test each on both.

The site is a ray-traced street, with three vehicle routes that each have two receivers. Every route is held
out in turn, with both its receivers. The array is that of umi-4x16, turned to face the street.
"""

import numpy as np

import chanest
from benchmarks.harness import print_table, shared_file
from chanest.formats.paths import read_paths
from chanest.metrics import complex_noise, energy, ratio_db
from chanest.simulation.config import Radio
from chanest.simulation.from_paths import PathChannelConfig, channels_from_paths
from chanest.simulation.presets import PRESETS
from chanest.simulation.simulator import simulate_channels

UMI = PRESETS["umi-4x16"]
ARRAY = UMI.model_dump(include=set(Radio.model_fields)) | {"bs_bearing_deg": 90}
ROUTES = ("ds1", "ds2", "ds7")
TRAINING_CHANNELS, COMPONENTS = 20_000, 32
SNRS_DB = (0, 10)


def site_channels(routes, count=None):
    """About `count` channels with random phases or, without it, each snapshot once with its own."""
    path_sets = [
        read_paths(shared_file(f"routes/v2i-{route}-{side}.csv"))
        for route in routes
        for side in ("front", "right")
    ]
    snapshots = sum(len(np.unique(paths["snapshot"])) for paths in path_sets)
    config = PathChannelConfig(**ARRAY, draws_per_snapshot=round(count / snapshots) if count else 1)
    return np.concatenate([channels_from_paths(paths, config, seed) for seed, paths in enumerate(path_sets)])


def fit(channels):
    return chanest.fit(channels, array=str(UMI.layout), components=COMPONENTS)


def nmse_db(models, tests, snr_db, method):
    """Pooled over the folds, each a model and its test channels."""
    error, variance = 0, 10 ** (-snr_db / 10)
    for seed, (model, test) in enumerate(zip(models, tests, strict=True)):
        noisy = test + complex_noise(test.shape, variance, seed)
        error += energy(model.estimate(noisy, noise_variance=variance, method=method) - test)
    return ratio_db(error, sum(map(energy, tests)))


def main():
    site_tests = [np.tile(site_channels([route]), (4, 1)) for route in ROUTES]  # four draws of the noise
    generic_tests = np.split(simulate_channels(UMI.replace(count=6000), seed=1), len(ROUTES))
    generic = simulate_channels(UMI.replace(count=TRAINING_CHANNELS), seed=0)
    sites = [
        site_channels([other for other in ROUTES if other != route], TRAINING_CHANNELS) for route in ROUTES
    ]
    trained = {
        "simulated UMi": [fit(generic)] * len(ROUTES),
        "the site's other routes": [fit(site) for site in sites],
        "half of each": [fit(np.concatenate([site[::2], generic[::2]])) for site in sites],
    }
    rows = [
        [name, method]
        + [
            f"{nmse_db(models, tests, snr_db, method):.1f}"
            for tests in (site_tests, generic_tests)
            for snr_db in SNRS_DB
        ]
        for method in ("plain-gmm", "sample-lmmse")
        for name, models in trained.items()
    ]
    columns = [f"{test}, {snr_db} dB" for test in ("Held-out route", "Simulated UMi") for snr_db in SNRS_DB]
    title = f"NMSE in dB, from about {TRAINING_CHANNELS:,} training channels, K = {COMPONENTS}"
    print_table(title, ["Trained on", "Method", *columns], rows)
    print_table(
        "The plain GMM on each held-out route at 10 dB",
        ["Trained on", *ROUTES],
        [
            [
                name,
                *(
                    f"{nmse_db([model], [test], 10, 'plain-gmm'):.1f}"
                    for model, test in zip(models, site_tests, strict=True)
                ),
            ]
            for name, models in trained.items()
        ],
    )
