"""The synthetic sites behind the released models. They use nothing of chanest, so that they never change.

NumPy keeps the numbers of `RandomState` the same in every version.
"""

import numpy as np

SNRS_DB = (0, 10, 20)
SUBCARRIERS = 12


def gaussian(rng, *shape):
    return rng.standard_normal((*shape, 2)) @ [1, 1j] / np.sqrt(2)


def rays(rng, count, rows, columns):
    """(sample, ray, antenna): six close rays from one of four directions, with unit power in all."""
    centres = np.array([[0.05, -0.3], [-0.1, -0.1], [0.2, 0.07], [0.0, 0.31]])
    cycles = centres[rng.randint(4, size=count), None] + 0.02 * rng.standard_normal((count, 6, 2))
    elements = np.indices((rows, columns)).reshape(2, -1)
    return gaussian(rng, count, 6, 1) / np.sqrt(6) * np.exp(2j * np.pi * cycles @ elements)


def fading(rng, count):
    """(sample, antenna) of a 2 x 8 array."""
    return rays(rng, count, 2, 8).sum(axis=1)


def rician(rng, count):
    """`fading` with half the power in a direct path of fixed phase."""
    return (fading(rng, count) + np.exp(0.9j * np.arange(16))) / np.sqrt(2)


def band(rng, count):
    """(sample, antenna, subcarrier) of a 2 x 4 array. Each sample has a delay spread of its own."""
    delays = rng.choice([0.01, 0.04, 0.12], (count, 1, 1)) * rng.exponential(size=(count, 6, 1))
    return rays(rng, count, 2, 4).mT @ np.exp(-2j * np.pi * delays * np.arange(SUBCARRIERS))


def filtered_band(rng, count):
    """`band` through a filter with uneven phase, so that its frequency covariance is not Toeplitz."""
    return band(rng, count) * np.exp(0.7j * np.arange(SUBCARRIERS) ** 3)


def slots(rng, count):
    """(sample, antenna, symbol, subcarrier): `band` over 14 symbols, with a Doppler shift for each ray."""
    delays = rng.choice([0.01, 0.04], (count, 1, 1, 1)) * rng.exponential(size=(count, 6, 1, 1))
    shifts = rng.choice([0.002, 0.015], (count, 1, 1, 1)) * np.cos(rng.uniform(0, np.pi, (count, 6, 1, 1)))
    cycles = shifts * np.arange(14)[:, None] - delays * np.arange(SUBCARRIERS)
    return np.einsum("sra,srtf->satf", rays(rng, count, 2, 4), np.exp(2j * np.pi * cycles))


def channels(site, count, seed):
    return site(np.random.RandomState(seed), count).astype(np.complex64)


def nmse_db(model, site, **options):
    """At each of `SNRS_DB`, on channels that no model was fitted to."""
    if site is slots:
        return comb_nmse_db(model, **options)
    h = channels(site, 1000 if site in (band, filtered_band) else 5000, seed=100)
    return _nmse_db(model, h, gaussian(np.random.RandomState(101), *h.shape), h, options)


def comb_nmse_db(model, **options):
    """The same of `slots`, from every second subcarrier of the symbols 2 and 11."""
    h = channels(slots, 200, seed=100)
    on_pilots = h[:, :, [2, 11], ::2]
    noise = gaussian(np.random.RandomState(101), *on_pilots.shape)
    options |= {"observed_symbols": [2, 11], "observed_subcarriers": np.arange(0, SUBCARRIERS, 2)}
    return _nmse_db(model, on_pilots, noise, h, options)


def _nmse_db(model, observed, noise, h, options):
    errors = [
        model.estimate(observed + np.sqrt(variance) * noise, noise_variance=variance, **options) - h
        for variance in 10 ** (-np.array(SNRS_DB) / 10)
    ]
    return [float(20 * np.log10(np.linalg.norm(error) / np.linalg.norm(h))) for error in errors]


def parameter_norms(model):
    """The shape and the norm of each of the model's parameters."""
    return {
        name: [list(each.shape), float(np.linalg.norm(each))] for name, each in model.parameters().items()
    }


def route_csv():
    """30 snapshots of two clusters that drift, with three paths each."""
    rng, lines = np.random.RandomState(0), ["snapshot,delay_ns,power_db,aod_deg,true_cluster"]
    for snapshot, cluster, _ in np.ndindex(30, 2, 3):
        centre = [100 + 90 * cluster + snapshot, -80 - 6 * cluster, 70 * cluster - snapshot]
        delay_ns, power_db, aod_deg = centre + rng.standard_normal(3)
        lines.append(f"{snapshot},{delay_ns:.1f},{power_db:.1f},{aod_deg:.1f},{cluster}")
    return "\n".join(lines).encode()


TWO_PATHS = {"delay_s": [[1.1e-7, 2e-7], [1.2e-7, 2.1e-7]], "power_db": [[-75, -81], [-75, -81]]}
"""What the trees are asked about."""
